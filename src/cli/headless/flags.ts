// The agent's command line: CodeWhale's flags, and those of a box.

import { parseDuration } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { BOX_FLAGS } from "../box-flags.ts";
import { columns, type Flags, flagRows, HELP, parse, type Syntax, type Values } from "../command.ts";
import { LIMIT_FLAGS } from "../limit-flags.ts";

const SUMMARY = "Run the headless coding agent on a task";

const MODEL_FLAGS = {
  config: { value: "FILE", help: "Read settings from this TOML file" },
  profile: { value: "NAME", help: "Use [profiles.NAME] of that file too" },
  provider: { value: "NAME", help: "openai, anthropic, or a table under [providers]" },
  model: { value: "MODEL", help: "The model's name" },
  "base-url": { value: "URL", help: "The API's base, such as http://127.0.0.1:8000/v1" },
  "api-key-env": { value: "NAME", help: "Your variable that holds the key" },
  "api-key": { value: "KEY", help: "The key itself, which your shell and `ps` may show" },
  "reasoning-effort": { value: "EFFORT", help: "auto, off, low, medium, high or max" },
  "max-output-tokens": { value: "NUMBER", help: "Limit each reply" },
} as const;

const RUN_FLAGS = {
  auto: { help: "Let it run commands, and make every call. Without this, it only answers" },
  workspace: { short: "C", value: "FOLDER", help: "Work on this folder, not the current one" },
  "no-project-config": { help: "Read no settings from the workspace" },
  "append-system-prompt": { value: "TEXT", repeats: true, help: "Add this to the system prompt" },
  "allowed-tools": { value: "A,B", repeats: true, help: "Offer only these tools" },
  "disallowed-tools": { value: "A,B", repeats: true, help: "Neither offer nor run these" },
  "max-turns": { value: "NUMBER", help: "Fail after this many calls of the model" },
  "max-total-tokens": { value: "NUMBER", help: "Fail once this many tokens are spent" },
  timeout: { value: "DURATION", help: "Fail after this long, such as 30m" },
  resume: { value: "ID", help: "Go on with that session" },
  continue: { help: "Go on with the workspace's latest session" },
  "output-format": { value: "FORMAT", help: "text, or stream-json for one event to a line" },
  json: { help: "Print one summary, at the end" },
} as const;

const { pull, driver, accel, hide, volume, user, env, policy, allow, preset, secret } = BOX_FLAGS;
const SANDBOX_FLAGS = {
  sandbox: { value: "KIND", help: "workspace-write (the default), read-only, or danger-full-access for no box" },
  review: { help: "Work on a copy, and leave it for `holdfast diff` and `apply`" },
  image: BOX_FLAGS.image,
  workdir: { value: "FOLDER", help: "Work in this folder of the image or the box, and mount nothing" },
  "patch-out": { value: "FILE", help: "Write the changes here, with --review or --workdir" },
  box: { value: "NAME", help: "Work in a box that exists" },
  "allow-home": { help: "Let the workspace be your home, or a folder above it" },
  pull,
  driver,
  accel,
  hide,
  volume,
  user,
  env,
  "env-file": BOX_FLAGS["env-file"],
  ...LIMIT_FLAGS,
  policy,
  allow,
  "allow-internet": BOX_FLAGS["allow-internet"],
  preset,
  secret,
  "host-port": BOX_FLAGS["host-port"],
} as const;

/** CodeWhale's other names for the flags above, and those of its flags that mean nothing here. */
const UNLISTED_FLAGS = {
  cd: { short: "w", value: "FOLDER", help: "" },
  yolo: { help: "" },
  "session-id": { value: "ID", help: "" },
  "sandbox-mode": { value: "KIND", help: "" },
  "allow-sandbox-elevation": { help: "" },
  "skip-onboarding": { help: "" },
  "approval-policy": { value: "POLICY", help: "" },
  "log-level": { value: "LEVEL", help: "" },
  verbosity: { value: "LEVEL", help: "" },
  telemetry: { value: "BOOL", help: "" },
  version: { short: "V", help: "" },
} as const;

const FLAGS = { ...MODEL_FLAGS, ...RUN_FLAGS, ...SANDBOX_FLAGS, ...UNLISTED_FLAGS, help: HELP } as const;

export const SYNTAX: Syntax = {
  summary: SUMMARY,
  usage: "COMMAND",
  flags: FLAGS,
  commands: {
    exec: { summary: "Give it a task", usage: "PROMPT…", flags: FLAGS, takesWords: true },
    sessions: { summary: "List what can be resumed", usage: "", flags: { json: FLAGS.json, help: HELP } },
  },
};

export type AgentFlags = Values<typeof FLAGS>;
export type Format = "text" | "stream-json" | "json";

export interface Launch {
  command: "exec" | "sessions" | "help" | "version";
  flags: AgentFlags;
  /** "-" stands for stdin. */
  prompt: string;
  format: Format;
  resume: string | true | undefined;
  limits: { maxTurns?: number; maxTotalTokens?: number; timeoutMs?: number };
  maxOutputTokens: number | undefined;
}

export function help(): string {
  const section = (title: string, flags: Flags) => `${title}:\n${columns(flagRows(flags))}\n`;
  return (
    `${SUMMARY}.\n\n` +
    "Usage: holdfast agent [FLAGS] exec [FLAGS] PROMPT…    A prompt of - is read from stdin\n" +
    "       holdfast agent sessions [--json]               List what can be resumed\n\n" +
    section("The model", MODEL_FLAGS) +
    section("The run", RUN_FLAGS) +
    section("The box", SANDBOX_FLAGS) +
    'To begin: holdfast agent --provider openai --model MODEL exec --auto "Make the tests pass"\n'
  );
}

export function parseCount(text: string | undefined, what: string): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d{1,15}$/.test(text.trim()) && Number(text) > 0) return Number(text);
  throw invalid(`${what} takes a whole number above 0, and ${quoted(text)} is not one.`);
}

function formatOf({ json, "output-format": format }: AgentFlags): Format {
  if (json && format !== undefined) throw invalid("--json cannot go with --output-format. Leave one out.");
  if (format === undefined || format === "text" || format === "stream-json") return json ? "json" : (format ?? "text");
  throw invalid(`--output-format takes text or stream-json, not ${quoted(format)}.`);
}

function resumeOf(flags: AgentFlags): Launch["resume"] {
  const given = [flags.resume, flags["session-id"], flags.continue || undefined].filter((each) => each !== undefined);
  if (given.length > 1) throw invalid("Give only one of --resume, --session-id and --continue.");
  if (given[0] === "") throw invalid("--resume needs a value: ID.");
  return given[0];
}

/** Any flag may stand on either side of `exec`. What follows the prompt's first word is all prompt. */
export function readLaunch(args: string[]): Launch {
  const { flags: values, operands, words } = parse("agent", args, FLAGS, 1);
  const flags = values as AgentFlags;
  const command = flags.version ? "version" : flags.help || args.length === 0 ? "help" : operands[0];
  if (command !== "exec" && command !== "sessions" && command !== "help" && command !== "version") {
    throw invalid('Give `exec` before the prompt, as in `holdfast agent exec --auto "Make the tests pass"`.');
  }
  const [prompt, resume] = [words.join(" "), resumeOf(flags)];
  if (command === "exec" && !prompt.trim() && !resume)
    throw invalid("Give a prompt after `exec`, or - to read it from stdin.");
  if (command === "sessions" && prompt) throw invalid("Too many arguments. Usage: holdfast agent sessions [--json]");

  const timeoutMs = flags.timeout === undefined ? undefined : parseDuration(flags.timeout, "--timeout");
  if (timeoutMs === 0) throw invalid("--timeout must be longer than zero. Leave it out for no timeout.");
  const count = (name: `max-${"turns" | "total-tokens" | "output-tokens"}`) => parseCount(flags[name], `--${name}`);
  return {
    command,
    flags: { ...flags, auto: flags.auto || flags.yolo, workspace: flags.workspace ?? flags.cd },
    prompt,
    format: formatOf(flags),
    resume,
    limits: { maxTurns: count("max-turns"), maxTotalTokens: count("max-total-tokens"), timeoutMs },
    maxOutputTokens: count("max-output-tokens"),
  };
}

/** As in CodeWhale, a flag that only tools could need brings the tools. */
export function wantsTools({ flags, format, resume }: Launch): boolean {
  const names = [
    "auto",
    "max-turns",
    "allowed-tools",
    "disallowed-tools",
    "append-system-prompt",
    "allow-sandbox-elevation",
  ];
  const isGiven = (value: unknown) =>
    Array.isArray(value) ? value.length > 0 : value !== undefined && value !== false;
  const asked = [...names, ...Object.keys(SANDBOX_FLAGS)].some((name) => isGiven(flags[name as keyof AgentFlags]));
  return asked || format === "stream-json" || resume !== undefined;
}
