import { HoldfastError } from "../../api/errors.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { ImageName } from "../reference.ts";
import { openLocal } from "./local.ts";
import { openRegistry } from "./registry.ts";
import type { ImageSource, SourceOptions } from "./source.ts";

/** For every kind of name but "rootfs". The source must be closed. */
export async function openSource(name: ImageName, options: SourceOptions): Promise<ImageSource> {
  if (name.kind === "rootfs") throw invalid(`${quoted(name.short)} is a plain folder, and has no layers to fetch.`);
  // What reads a manifest or an archive does not know whose it is.
  const named = (error: unknown): never => {
    const subject = error instanceof HoldfastError && /^The (image|archive) /.exec(error.message)?.[0];
    if (!subject) throw error;
    throw new HoldfastError(error.code, `${subject}${quoted(name.short)} ${error.message.slice(subject.length)}`);
  };
  const source = await (name.kind === "registry" ? openRegistry(name, options) : openLocal(name, options)).catch(named);
  return { ...source, fetch: (layer, onBytes) => source.fetch(layer, onBytes).catch(named) };
}
