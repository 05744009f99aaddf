import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { withBox } from "../boxes.ts";
import { defineCommand } from "../command.ts";
import { notice } from "../report.ts";

/** A host path with a colon in it starts with "/" or ".". */
function inBox(operand: string): { name: string; path: string } | undefined {
  const [, name, path] = /^([^./:][^/:]*):(.*)$/s.exec(operand) ?? [];
  return name === undefined ? undefined : { name, path: path || "." };
}

export default defineCommand({
  summary: "Copy a file or folder into a box or out of it, running or not",
  usage: "SOURCE BOX:PATH | BOX:PATH DESTINATION",
  flags: {},
  operands: [2, 2],
  async run({ operands: [source = "", destination = ""] }) {
    const [from, to] = [inBox(source), inBox(destination)];
    const place = from ?? to;
    if (!place || (from && to)) {
      throw invalid('Exactly one side must be BOX:PATH. Start a host path that has a colon in it with "./".');
    }
    if (source === "-" || destination === "-") {
      throw invalid("cp does not stream. Use `holdfast exec -i BOX -- tar …`, or ./- for a file of that name.");
    }
    const { skipped } = await withBox(place.name, ({ files }) =>
      from ? files.download(place.path, destination) : files.upload(source, place.path),
    );
    for (const path of skipped) notice(`skipped ${quoted(path)}: sockets, FIFOs and devices are not copied`);
    return 0;
  },
});
