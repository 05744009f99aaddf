// An org's images and volumes, through its gateway.
import { Readable } from "node:stream";
import type { Images } from "../api/images.ts";
import type { Volumes } from "../api/volumes.ts";
import { camelKeys } from "../support/casing.ts";
import { errorCode } from "../support/failures.ts";
import type { GatewayClient } from "./client.ts";

export function nullIfMissing(error: unknown): null {
  if (errorCode(error) === "not_found") return null;
  throw error;
}

export function remoteImages(client: GatewayClient): Images {
  return {
    pull: (image, { signal } = {}) => client.call("images.pull", { image }, { signal }).then(camelKeys),
    list: async () => (await client.call("images.list", {})).items.map(camelKeys),
    get: (image) => client.call("images.get", { image }).then(camelKeys, nullIfMissing),
    tag: (image, name) => client.call("images.tag", { image, name }).then(camelKeys),
    push: async (image, { to, signal } = {}) => (await client.call("images.push", { image, to }, { signal })).digest,
    remove: async (image, { force } = {}) => void (await client.call("images.remove", { image, force })),
    async prune({ all } = {}) {
      const { images, freed_bytes } = await client.call("images.prune", { all });
      return { images: images.map(camelKeys), freedBytes: freed_bytes };
    },
  };
}

export function remoteVolumes(client: GatewayClient): Volumes {
  async function* exported(volume: string, signal: AbortSignal | undefined) {
    yield* await client.stream("volumes.export", { volume }, { signal });
  }
  return {
    create: (volume, { size } = {}) => client.call("volumes.create", { volume, size }).then(camelKeys),
    list: async () => (await client.call("volumes.list", {})).items.map(camelKeys),
    get: (volume) => client.call("volumes.get", { volume }).then(camelKeys, nullIfMissing),
    remove: async (volume) => void (await client.call("volumes.remove", { volume })),
    export: (volume, { signal } = {}) => Readable.from(exported(volume, signal), { objectMode: false }),
    import: (volume, body, { size, signal } = {}) =>
      client.call("volumes.import", { volume, size }, { body, signal }).then(camelKeys),
  };
}
