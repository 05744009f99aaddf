// Policies, registries and the like take longer to load than a box takes to start. So the build makes each of these a bundle of its
// own, and this is the only way into them.

export function loadPreparing(): Promise<typeof import("./preparing.ts")> {
  return import("./preparing.ts");
}

export function loadSupervising(): Promise<typeof import("./supervising.ts")> {
  return import("./supervising.ts");
}

export function loadPolicyTools(): Promise<typeof import("./policy-tools.ts")> {
  return import("./policy-tools.ts");
}

export function loadImaging(): Promise<typeof import("./imaging.ts")> {
  return import("./imaging.ts");
}

export function loadReviewing(): Promise<typeof import("./reviewing.ts")> {
  return import("./reviewing.ts");
}

export function loadStoring(): Promise<typeof import("./storing.ts")> {
  return import("./storing.ts");
}

export function loadVirtual(): Promise<typeof import("./virtual.ts")> {
  return import("./virtual.ts");
}

export function loadKubernetes(): Promise<typeof import("./kubernetes.ts")> {
  return import("./kubernetes.ts");
}
