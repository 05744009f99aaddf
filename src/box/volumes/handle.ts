import { Readable } from "node:stream";
import type { Volumes } from "../../api/volumes.ts";
import { invalid } from "../../support/failures.ts";
import * as check from "../check.ts";
import { volumeName } from "../spec.ts";

// The smallest that ext4's journal and tables leave worth having.
export const VOLUME_SIZE: check.Check<number> = check.size(8 * 1024 * 1024);
const SIZED = { size: VOLUME_SIZE };
const ABORTABLE = { signal: check.signal };

function named(volume: unknown): string {
  return volumeName(volume, "A volume's name");
}

function stream(archive: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  if (typeof archive?.[Symbol.asyncIterator] === "function") return archive;
  throw invalid("An archive must be a stream of bytes, such as createReadStream(path) or Readable.from([bytes]).");
}

/** `runtime.volumes`: checks what callers pass, and hands on to a backend's volumes. */
export function volumesOver(open: () => Promise<Volumes>): Volumes {
  async function* exported(name: string, options: unknown): AsyncGenerator<Buffer, void> {
    yield* (await open()).export(named(name), check.checkOptions(options, ABORTABLE));
  }
  return {
    create: async (name, options = {}) => (await open()).create(named(name), check.checkOptions(options, SIZED)),
    list: async () => (await open()).list(),
    get: async (name) => (await open()).get(named(name)),
    remove: async (name) => (await open()).remove(named(name)),
    export: (name, options = {}) => Readable.from(exported(name, options), { objectMode: false }),
    async import(name, archive, options = {}) {
      const checked = check.checkOptions(options, { ...SIZED, ...ABORTABLE });
      // A stream that fails before it is read keeps the error for its reader, but with no listener it ends the process.
      if (archive instanceof Readable) archive.on("error", () => {});
      return (await open()).import(named(name), stream(archive), checked);
    },
  };
}
