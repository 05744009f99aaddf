// As in box/bundles: the YAML parser takes longer to load than a box takes to start.

export function loadFormats(): Promise<typeof import("./formats.ts")> {
  return import("./formats.ts");
}

export function loadHeadless(): Promise<typeof import("./headless.ts")> {
  return import("./headless.ts");
}

export function loadSsh(): Promise<typeof import("./ssh.ts")> {
  return import("./ssh.ts");
}
