import type { ImageInfo } from "../../api/images.ts";
import { formatSize } from "../../support/sizes.ts";
import { withRuntime } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { shortDigest } from "../progress.ts";
import { printJson, printLine } from "../report.ts";
import { age, printTable } from "../table.ts";

function row({ name, digest, createdAt, size, layers }: ImageInfo): string[] {
  return [name ?? "<none>", shortDigest(digest), createdAt ? age(createdAt) : "", formatSize(size), String(layers)];
}

export default defineCommand({
  summary: "List images",
  usage: "",
  flags: {
    quiet: { short: "q", help: "Print only their ids" },
    json: { help: "Print them as JSON" },
  },
  operands: [0, 0],
  async run({ flags }) {
    const images = await withRuntime((runtime) => runtime.images.list());
    if (flags.json) printJson(images);
    else if (flags.quiet) for (const id of new Set(images.map(({ digest }) => shortDigest(digest)))) printLine(id);
    else printTable(["NAME", "ID", "CREATED", "SIZE", "LAYERS"], images.map(row));
    return 0;
  },
});
