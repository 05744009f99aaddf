// The flags that describe a command or a box, and the options that they stand for.
import { posix } from "node:path";
import type { CreateOptions, ExecOptions } from "../api/types.ts";
import { invalid } from "../support/failures.ts";
import type { Values } from "./command.ts";
import { readEnvFile } from "./env-file.ts";
import { LIMIT_FLAGS, limitOptions } from "./limit-flags.ts";
import { NETWORK_FLAGS, networkOptions } from "./network-flags.ts";
import { parseDuration, parseMount, splitPair } from "./values.ts";

export const COMMAND_FLAGS = {
  interactive: { short: "i", help: "Keep stdin open, and pass yours to it" },
  tty: { short: "t", help: "Give the command a terminal" },
  env: { short: "e", value: "NAME[=VALUE]", repeats: true, help: "Set a variable, or pass your own along" },
  "env-file": { value: "FILE", repeats: true, help: "Set variables from a file of NAME=VALUE lines" },
  workdir: { short: "w", value: "FOLDER", help: "Start in this folder of the box" },
  user: { short: "u", value: "USER[:GROUP]", help: "Run as this user, by name or number" },
  timeout: { value: "DURATION", help: "Kill the command after this long, such as 30s or 5m" },
} as const;

export const BOX_FLAGS = {
  ...COMMAND_FLAGS,
  name: { value: "NAME", help: "Name the box" },
  image: { value: "IMAGE", help: "Start from this image, not from the machine's own software" },
  pull: { value: "WHEN", help: "Ask the image's registry: missing (the default), always or never" },
  entrypoint: { value: "PROGRAM", help: "Run this in place of the image's entrypoint" },
  review: { help: "Like --here, but the box changes its own copy: see `diff` and `apply`" },
  here: { help: "Mount the current folder at its own path, and start there" },
  volume: {
    short: "v",
    value: "SOURCE:BOX[:MODE]",
    repeats: true,
    help: "Mount a host's path or a volume: rw, ro or review",
  },
  label: { short: "l", value: "KEY=VALUE", repeats: true, help: "Label the box" },
  rm: { help: "Remove the box when it ends" },
  ...LIMIT_FLAGS,
  ...NETWORK_FLAGS,
} as const;

export function environment(flags: { env: string[]; "env-file": string[] }): Record<string, string> {
  const assignments = [...flags["env-file"].flatMap(readEnvFile), ...flags.env.map(splitPair)];
  return Object.fromEntries(
    assignments.flatMap(([name, given]) => {
      const value = given ?? (Object.hasOwn(process.env, name) ? process.env[name] : undefined);
      return value === undefined ? [] : [[name, value]];
    }),
  );
}

export function labelsIn(pairs: string[]): Record<string, string> {
  return Object.fromEntries(pairs.map(splitPair).map(([key, value]) => [key, value ?? ""]));
}

export function commandOptions(flags: Values<typeof COMMAND_FLAGS>): Omit<ExecOptions, "signal"> {
  const timeoutMs = flags.timeout === undefined ? undefined : parseDuration(flags.timeout, "--timeout");
  if (timeoutMs === 0) throw invalid("--timeout must be longer than zero. Leave it out for no timeout.");
  // Programs should speak to the terminal that is really there.
  const terminal = Object.entries(flags.tty ? process.env : {}).filter(([name]) => /^(COLOR)?TERM$/.test(name));
  return {
    env: { ...(Object.fromEntries(terminal) as Record<string, string>), ...environment(flags) },
    cwd: flags.workdir,
    user: flags.user,
    tty: flags.tty,
    stdin: flags.interactive,
    timeoutMs,
  };
}

function currentFolder(): string {
  try {
    return process.cwd();
  } catch {
    throw invalid("The current folder cannot be mounted, as it has been deleted. Change to another.");
  }
}

export function boxOptions(flags: Values<typeof BOX_FLAGS>, cmd: string[]): CreateOptions {
  const here = flags.here || flags.review ? currentFolder() : undefined;
  const mode = flags.review ? "review" : "rw";
  return {
    ...commandOptions(flags),
    ...networkOptions(flags),
    name: flags.name,
    image: flags.image,
    pull: flags.pull as CreateOptions["pull"],
    entrypoint: flags.entrypoint === undefined ? undefined : [flags.entrypoint].filter(Boolean),
    cmd,
    // With no command of its own, a box holds the stdin of its image's default open.
    stdin: flags.interactive || (cmd.length > 0 || flags.entrypoint ? false : undefined),
    limits: limitOptions(flags),
    cwd: here ? posix.resolve(here, flags.workdir ?? ".") : flags.workdir,
    mounts: [...(here ? [{ source: here, target: here, mode } as const] : []), ...flags.volume.map(parseMount)],
    labels: labelsIn(flags.label),
    autoRemove: flags.rm,
  };
}
