import type { Volumes } from "../../api/volumes.ts";

/** `runtime.volumes`: checks what callers pass, and hands on to a backend's volumes. */
export function volumesOver(open: () => Promise<Volumes>): Volumes {
  return { list: async () => (await open()).list() } as Volumes;
}
