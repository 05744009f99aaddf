import { StringDecoder } from "node:string_decoder";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import { absolutePath, PATH_FIELD, requirePlainFile } from "./files.ts";
import { maskingDecoder } from "./output.ts";
import { badInput, defineTool, MAX_OUTPUT_LINES, type ToolContext } from "./tool.ts";

// Git looks as far, to tell text from the rest.
const SNIFFED_BYTES = 8000;

/** Each has its own ending. One that is longer than `maxLength` comes cut to just over that. */
async function* linesOf(
  path: string,
  maxLength: number,
  { place, mask, signal }: ToolContext,
): AsyncGenerator<string[]> {
  const decode = maskingDecoder(mask);
  let [begun, isFirst] = ["", true];
  for await (const bytes of place.files.createReadStream(path, { signal }) as AsyncIterable<Buffer>) {
    if (isFirst && bytes.subarray(0, SNIFFED_BYTES).includes(0)) {
      throw badInput(`${quoted(path)} is binary, or is UTF-16. Look at it with a command, such as xxd or iconv.`);
    }
    const text = isFirst ? decode(bytes).replace(/^\ufeff/, "") : decode(bytes);
    const lines = (begun + text).split("\n");
    [begun, isFirst] = [(lines.pop() ?? "").slice(0, maxLength + 1), false];
    yield lines.map((line) => `${line}\n`);
  }
  begun += decode();
  if (begun) yield [begun];
}

export const READ = defineTool({
  name: "read",
  effect: "reads",
  description: `Reads a text file, up to ${MAX_OUTPUT_LINES} lines at a time. If there is more, it says how to go on.`,
  fields: {
    path: PATH_FIELD,
    offset: { type: "integer", minimum: 0, optional: true, description: "The line to start at. The first is 1." },
    limit: { type: "integer", minimum: 1, optional: true, description: "How many lines." },
  },
  async run({ path: given, offset, limit = MAX_OUTPUT_LINES }, context) {
    const { place, maxOutputBytes } = context;
    const path = absolutePath(place, given);
    requirePlainFile(given, await place.files.stat(path, { follow: true }));

    const first = offset || 1;
    let [output, room, number] = ["", maxOutputBytes, 0];
    for await (const lines of linesOf(path, maxOutputBytes, context)) {
      for (const line of lines) {
        if (++number < first) continue;
        room -= Buffer.byteLength(line);
        if (room < 0 && number === first) {
          const start = new StringDecoder().write(Buffer.from(line).subarray(0, maxOutputBytes));
          const remark = `Line ${first} is cut at ${formatSize(maxOutputBytes)}. Any next line is at offset=${first + 1}.`;
          return { output: `${start}\n[${remark}]`, truncated: true };
        }
        if (room < 0 || number - first >= Math.min(limit, MAX_OUTPUT_LINES)) {
          const remark = `Lines ${first} to ${number - 1} are shown. Go on with offset=${number}.`;
          return { output: `${output}[${remark}]`, truncated: true };
        }
        output += line;
      }
    }
    if (first > Math.max(number, 1)) throw badInput(`offset is past the end: ${quoted(given)} has ${number} lines.`);
    return { output: output || "[The file is empty]" };
  },
});
