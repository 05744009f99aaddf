import { formatSize } from "../../support/sizes.ts";
import { absolutePath, followLinks, PATH_FIELD, requirePlainFile, saveFile, statIfThere } from "./files.ts";
import { defineTool } from "./tool.ts";

export const WRITE = defineTool({
  name: "write",
  effect: "writes",
  description: "Writes a whole file, in place of any that is there, and makes its folders. To change a part, use edit.",
  fields: { path: PATH_FIELD, content: { type: "string" } },
  async run({ path: given, content }, { place, approveWrite }) {
    const path = await followLinks(place.files, absolutePath(place, given));
    await approveWrite(path);
    const old = await statIfThere(place.files, path);
    if (old) requirePlainFile(given, old);
    const bytes = Buffer.from(content);
    await saveFile(place.files, path, bytes, old);
    return { output: `${old ? "Replaced" : "Created"} ${given} (${formatSize(bytes.length)}).` };
  },
});
