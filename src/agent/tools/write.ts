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
  statIfThere,
} from "./files.ts";
import { badInput, defineTool } from "./tool.ts";

export const WRITE = defineTool({
  name: "write",
  effect: "writes",
  description: "Writes a whole file, in place of any that is there, and makes its folders. To change a part, use edit.",
  fields: { path: PATH_FIELD, content: { type: "string" } },
  async run({ path: given, content }, { place, approveWrite, mask, signal }) {
    const path = await followLinks(place.files, absolutePath(place, given));
    await approveWrite(path);
    const old = await statIfThere(place.files, path);
    if (old) requirePlainFile(given, old);
    if (old && mask.showsIn(content) && mask.finds(`${await readUpTo(place.files, path, MAX_FILE_BYTES, signal)}`)) {
      throw badInput(`${quoted(given)} holds a secret that you see as REDACTED, and this would destroy it. Use edit.`);
    }
    const bytes = Buffer.from(content);
    await saveFile(place.files, path, bytes, old);
    return { output: `${old ? "Replaced" : "Created"} ${given} (${formatSize(bytes.length)}).` };
  },
});
