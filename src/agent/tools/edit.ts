import { isUtf8 } from "node:buffer";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import {
  absolutePath,
  followLinks,
  MAX_FILE_BYTES,
  PATH_FIELD,
  readUpTo,
  requirePlainFile,
  saveFile,
} from "./files.ts";
import { applyEdits } from "./replace.ts";
import { badInput, defineTool } from "./tool.ts";

export const EDIT = defineTool({
  name: "edit",
  effect: "writes",
  description:
    "Replaces pieces of a text file. Each oldText must be found exactly once in the file as it is now, and none may " +
    "overlap another. All the edits are made, or none. The file keeps its line endings.",
  fields: {
    path: PATH_FIELD,
    edits: { type: "array", items: { oldText: { type: "string" }, newText: { type: "string" } } },
  },
  async run({ path: given, edits }, { place, approveWrite, signal }) {
    const { files } = place;
    const path = await followLinks(files, absolutePath(place, given));
    await approveWrite(path);
    const old = await files.stat(path);
    requirePlainFile(given, old);
    const bytes = await readUpTo(files, path, MAX_FILE_BYTES, signal);
    if (bytes.length > MAX_FILE_BYTES) {
      throw badInput(`${quoted(given)} is over ${formatSize(MAX_FILE_BYTES)}. Change it with a command, such as sed.`);
    }
    if (!isUtf8(bytes)) {
      throw badInput(`${quoted(given)} is not valid UTF-8, so an edit would damage it. Change it with a command.`);
    }
    const { text, lines } = applyEdits(bytes.toString(), edits);
    await saveFile(files, path, Buffer.from(text), old);
    return { output: `Edited ${given}, at ${lines.length > 1 ? "lines" : "line"} ${lines.join(", ")}.` };
  },
});
