// An image in this machine's own files.
import { HoldfastError } from "../../api/errors.ts";
import { explained } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { LocalName } from "../reference.ts";
import { openArchive } from "./archive.ts";
import { findInSaved } from "./docker-save.ts";
import { type Files, needed, openFolder } from "./files.ts";
import { findInLayout } from "./layout.ts";
import type { ImageSource, SourceOptions } from "./source.ts";

/** Each becomes a file in the catalog. */
const MAX_NAMES = 100;

export async function openLocal(name: LocalName, options: SourceOptions): Promise<ImageSource> {
  const { blobs } = options;
  const closing = new AbortController();
  const signal = AbortSignal.any([closing.signal, ...(options.signal ? [options.signal] : [])]);
  let opened: Files | undefined;
  const close = async () => {
    closing.abort(new HoldfastError("closed", "The transfer was ended."));
    await opened?.close();
  };
  try {
    signal.throwIfAborted();
    const files = await (name.kind === "oci" ? openFolder(name.path) : openArchive(name.path, blobs, signal));
    opened = files;
    const find = name.kind === "docker-archive" ? findInSaved : findInLayout;
    const { fileOf, ...found } = await find(files, name, blobs, signal);
    const fetch: ImageSource["fetch"] = (layer, onBytes) => {
      const bytesFrom = async function* (offset: number) {
        signal.throwIfAborted();
        yield* (await needed(files, fileOf(layer.digest))).read(offset);
      };
      return blobs.receive(layer, bytesFrom, { signal, onBytes });
    };
    return { ...found, names: found.names.slice(0, MAX_NAMES), fetch, close };
  } catch (error) {
    await close();
    throw explained(`read ${quoted(name.path)}`, error);
  }
}
