import { loadPolicyTools } from "../../../box/bundles/load.ts";
import { invalid } from "../../../support/failures.ts";
import { realPath } from "../../../support/links.ts";
import { printable, quoted } from "../../../support/text.ts";
import { defineCommand } from "../../command.ts";
import { notice, printJson, printLine, warn } from "../../report.ts";

const HEADINGS = { allow: "allowed", audit: "allowed, and logged as a violation,", deny: "denied" };

export default defineCommand({
  summary: "Say which rule decides a request, and exit with 1 if it is denied",
  usage: "FILE URL",
  flags: {
    binary: { value: "PATH", repeats: true, help: "The program that connects; give it again for each ancestor" },
    method: { value: "METHOD", help: "The request's method (default: GET, or POST with --data)" },
    data: { value: "TEXT", help: "Its GraphQL, JSON-RPC or MCP body, or a WebSocket message" },
    json: { help: "Print the verdict as JSON" },
  },
  operands: [2, 2],
  async run({ flags, operands: [file = "", url = ""] }) {
    if (flags.binary.length === 0 || !flags.binary.every((path) => path.startsWith("/"))) {
      throw invalid("Say which program connects, by its absolute path: --binary /usr/bin/curl");
    }
    const { explain, loadPolicy, Rules } = await loadPolicyTools();
    const { policy, warnings } = loadPolicy(file, { forBox: false });
    for (const warning of warnings) warn(warning);
    // A box of the system image has this machine's links.
    const programs = flags.binary.map(realPath);
    for (const [at, path] of flags.binary.entries()) {
      if (programs[at] !== path) notice(`${quoted(path)} runs as ${quoted(programs[at] ?? path)} on this machine.`);
    }

    const links = new Map(policy.entries.flatMap((entry) => entry.programs).map((path) => [path, realPath(path)]));
    const body = flags.data === undefined ? null : Buffer.from(flags.data);
    const outcome = explain(new Rules(policy.entries, links), { url, programs, method: flags.method ?? null, body });
    const by = outcome.rule === null ? "" : ` by ${quoted(outcome.rule)}`;
    if (flags.json) printJson(outcome);
    else printLine(printable(`${HEADINGS[outcome.verdict]}${by}: ${outcome.detail}`));
    return outcome.verdict === "deny" ? 1 : 0;
  },
});
