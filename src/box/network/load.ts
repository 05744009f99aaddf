// Policies, TLS and HTTP take longer to load than a box takes to start, so the build makes them a bundle of their own.
// This is the only way into it.
type Networking = typeof import("./networking.ts");

let loaded: Promise<Networking> | undefined;

export function loadNetworking(): Promise<Networking> {
  loaded ??= import("./networking.ts");
  return loaded;
}

export async function loadSupervising(): ReturnType<Networking["supervising"]> {
  return (await loadNetworking()).supervising();
}

export async function loadPolicyTools(): ReturnType<Networking["policyTools"]> {
  return (await loadNetworking()).policyTools();
}
