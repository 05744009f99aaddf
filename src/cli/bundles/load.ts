// As in box/bundles: the YAML parser takes longer to load than a box takes to start.

export function loadFormats(): Promise<typeof import("./formats.ts")> {
  return import("./formats.ts");
}

export function loadGateway(): Promise<typeof import("./gateway.ts")> {
  return import("./gateway.ts");
}

export function loadMember(): Promise<typeof import("./member.ts")> {
  return import("./member.ts");
}

export function loadTools(): Promise<typeof import("./tools.ts")> {
  return import("./tools.ts");
}

export function loadHeadless(): Promise<typeof import("./headless.ts")> {
  return import("./headless.ts");
}

export function loadSsh(): Promise<typeof import("./ssh.ts")> {
  return import("./ssh.ts");
}
