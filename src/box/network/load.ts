// Policies, TLS and HTTP take longer to load than a box takes to start, so the build makes them a bundle of their own.
// This is the only way into it.
export type Networking = typeof import("./networking.ts");

let loaded: Promise<Networking> | undefined;

export function loadNetworking(): Promise<Networking> {
  loaded ??= import("./networking.ts");
  return loaded;
}
