// What a script does with a terminal.
import { HoldfastError } from "../../../api/errors.ts";
import type { TerminalView } from "../../../api/operations/all.ts";
import { loadClient } from "../../../remote/bundles/load.ts";
import { parseDuration } from "../../../support/durations.ts";
import { invalid } from "../../../support/failures.ts";
import { Gathered } from "../../../support/gathered.ts";
import { decodeProse, printable, quoted } from "../../../support/text.ts";
import { JSON_FLAG } from "../../gateway/commands.ts";
import { describePlace } from "../../gateway/places.ts";
import { notice, printJson, printLine, TIMED_OUT } from "../../report.ts";
import { ONE_TERMINAL, terminalCommand } from "./find.ts";
import { describeStatus } from "./life.ts";

// The most that one call may wait.
const LONGEST_WAIT_MS = 25_000;
const CONDITIONS = ["exit", "idle", "attention"] as const;

function wholeNumber(text: string, what: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw invalid(`${what} is a number from 1 up, and ${quoted(text)} is not.`);
}

async function readStdin(): Promise<string> {
  const [typed, { MAX_TYPED_BYTES }] = [new Gathered(), await loadClient()];
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    if (typed.length + chunk.length > MAX_TYPED_BYTES)
      throw new HoldfastError("limit_exceeded", "Stdin has over 1 MiB, so nothing was typed. Send it in parts.");
    typed.add(chunk);
  }
  return decodeProse(typed.bytes);
}

export function exitCodeOf({ id, exit_code }: TerminalView): number {
  if (exit_code !== null) return exit_code;
  throw new HoldfastError("not_running", `The terminal ${quoted(id)} has ended, and nobody saw with what status.`);
}

export const send = terminalCommand({
  summary: 'Type into a terminal. For a TEXT of "-", type what is on stdin',
  usage: "ID [--] [TEXT]",
  flags: { enter: { help: "Then press Enter" } },
  operands: [1, 2],
  async run(client, { flags: { enter }, operands: [terminal = "", given] }) {
    if (given === undefined && !enter) throw invalid("Give a text to type, or --enter, or both.");
    await client.call("terminals.send", { terminal, text: given === "-" ? await readStdin() : (given ?? ""), enter });
  },
});

export const read = terminalCommand({
  ...ONE_TERMINAL,
  summary: "Print a terminal's screen, and what has scrolled off it, as plain text",
  flags: {
    tail: { short: "n", value: "NUMBER", help: "Only this many of the last lines" },
    screen: { help: "Only what is on the screen" },
    ...JSON_FLAG,
  },
  async run(client, { flags, operands: [terminal = ""] }) {
    const lines = flags.tail === undefined ? undefined : wholeNumber(flags.tail, "--tail");
    const found = await client.call("terminals.read", { terminal, lines, screen: flags.screen });
    if (flags.json) printJson(found);
    else if (found.text !== "") printLine(found.text.replace(/\n$/, "").split("\n").map(printable).join("\n"));
    if (found.status === "unknown")
      notice(printable(`the ${describePlace(found.place)} cannot be reached, so this is only what was last seen`));
  },
});

export const wait = terminalCommand({
  ...ONE_TERMINAL,
  summary: "Wait until a terminal's command exits, and exit with its status; or wait for something else",
  flags: {
    for: { value: CONDITIONS.join("|"), help: "Its end (the default), its no longer working, or its asking for you" },
    text: { value: "TEXT", help: "Wait until this is on the screen, or above it" },
    timeout: { value: "DURATION", help: "Give up after this long, with the status 124" },
    ...JSON_FLAG,
  },
  async run(client, { flags, operands: [terminal = ""] }) {
    const { text, timeout } = flags;
    if (text !== undefined && flags.for !== undefined) throw invalid("Give --for or --text, and not both.");
    const until = text === undefined ? CONDITIONS.find((name) => name === (flags.for ?? "exit")) : "text";
    if (!until) throw invalid(`--for takes one of ${CONDITIONS.join(", ")}, and not ${quoted(flags.for ?? "")}.`);
    const deadline = performance.now() + (timeout === undefined ? Infinity : parseDuration(timeout, "--timeout"));
    for (;;) {
      const timeout_ms = Math.ceil(Math.min(LONGEST_WAIT_MS, Math.max(0, deadline - performance.now())));
      const found = await client.call("terminals.wait", { terminal, until, text, timeout_ms });
      const hasExited = found.status === "exited";
      if (!found.met && !hasExited && performance.now() < deadline) continue;
      if (flags.json) printJson(found);
      if (until === "exit" && hasExited) return exitCodeOf(found);
      if (found.met) return 0;
      if (hasExited) throw new HoldfastError("not_running", `The terminal has ${describeStatus(found)} before that.`);
      notice(`timed out; the terminal is ${found.status === "live" ? printable(found.activity) : "unknown"}`);
      return TIMED_OUT;
    }
  },
});

export const resize = terminalCommand({
  summary: "Resize a terminal",
  usage: "ID COLUMNS ROWS",
  flags: {},
  operands: [3, 3],
  run: (client, { operands: [terminal = "", cols = "", rows = ""] }) =>
    client.call("terminals.resize", { terminal, cols: wholeNumber(cols, "COLUMNS"), rows: wholeNumber(rows, "ROWS") }),
});
