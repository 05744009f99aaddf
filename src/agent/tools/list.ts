import type { FileInfo } from "../../api/types.ts";
import { quoted } from "../../support/text.ts";
import { absolutePath } from "./files.ts";
import { badInput, defineTool } from "./tool.ts";
import { filesUnder, GLOB_FIELD, prefixOf, someOf } from "./tree.ts";

const MAX_ENTRIES = 1000;

function describe({ name, type, target }: FileInfo): string {
  return type === "directory" ? `${name}/` : target ? `${name} -> ${target}` : name;
}

export const LIST = defineTool({
  name: "list",
  effect: "reads",
  description: "Lists a folder. With glob, it lists the files at any depth that match, less those that git ignores.",
  fields: { path: { type: "string", optional: true, description: "Default: the working folder." }, glob: GLOB_FIELD },
  async run({ path: given, glob }, context) {
    const { place, signal, maxOutputBytes } = context;
    const shown = given || ".";
    const path = absolutePath(place, shown);
    if ((await place.files.stat(path, { follow: true })).type !== "directory") {
      throw badInput(`${quoted(shown)} is not a folder. Use read.`);
    }
    const lines = glob
      ? (await filesUnder(path, glob, context)).map((name) => prefixOf(shown) + name)
      : (await place.files.list(path, { signal })).map(describe);
    if (lines.length === 0) return { output: glob ? "[No files match]" : "[The folder is empty]" };
    return someOf(lines, MAX_ENTRIES, maxOutputBytes, `There are ${lines.length}. Narrow the path or the glob.`);
  },
});
