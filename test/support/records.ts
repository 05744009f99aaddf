/** The least that a store takes for a box's record. */
export function leastRecord(fields, spec = {}) {
  const user = { name: "someone", uid: 1, gid: 1, home: "/" };
  const empty = { entrypoint: [], cmd: [], mounts: [], hide: [], env: {}, inlineFiles: {}, limits: {}, labels: {} };
  return {
    createdAt: "2026-01-01T00:00:00.000Z",
    spec: { driver: "namespace", user, cwd: "/", autoRemove: false, ...empty, ...spec },
    ...fields,
  };
}
