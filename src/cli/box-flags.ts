// The flags that describe a command or a box, and the options that they stand for.
import type { CreateOptions, ExecOptions } from "../api/types.ts";
import { parseDuration } from "../support/durations.ts";
import { invalid } from "../support/failures.ts";
import type { Values } from "./command.ts";
import { readEnvFile } from "./env-file.ts";
import { DETACH_FLAG } from "./foreground/detach-keys.ts";
import { LIMIT_FLAGS, limitOptions } from "./limit-flags.ts";
import { NETWORK_FLAGS, networkOptions } from "./network-flags.ts";
import { parseMount, splitPair } from "./values.ts";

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
  pull: { value: "missing|always|never", help: "When to ask the image's registry (default: missing)" },
  driver: { value: "namespace|vm", help: "How it is isolated. A vm has its own kernel (default: namespace)" },
  accel: { value: "kvm|tcg", help: "Run that vm under KVM, or emulated (default: KVM where you have it)" },
  entrypoint: { value: "PROGRAM", help: "Run this in place of the image's entrypoint" },
  review: { help: "Like --here, but the box changes its own copy: see `diff` and `apply`" },
  here: { help: "Mount the current folder, or the repository that it is in, and start there" },
  "allow-home": { help: "Let --here mount your home, or a folder above it" },
  hide: { value: "PATH", repeats: true, help: "Show this file or folder of a mount as empty" },
  "writable-git": { help: "Let the box change git's hooks and config, and so run programs on this machine" },
  github: { value: "OWNER/REPO[:push]", repeats: true, help: "Allow that repository and its API, with your token" },
  "ssh-agent": { help: "Let the box use every key in your SSH agent" },
  "no-project-config": { help: "Do without holdfast.yaml" },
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
  expiry: { value: "DURATION", help: "On a gateway: remove it after this long (default: the org's sandbox_expiry)" },
  idle: { value: "DURATION|none", help: "On a gateway: how long it may be idle (default: the org's sandbox_idle)" },
  "on-idle": { value: "remove|stop", help: "What becomes of it then. One that is stopped wakes at the next exec" },
  shared: { help: "On a gateway: let the org's other members use it" },
} as const;

export const RUN_FLAGS = {
  ...BOX_FLAGS,
  detach: { short: "d", help: "Leave it running, and print its id" },
  ...DETACH_FLAG,
} as const;

export type BoxFlags = Values<typeof BOX_FLAGS>;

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

/** What the flags say by themselves. new-box.ts adds what depends on the current folder. */
export function boxOptions(flags: BoxFlags, cmd: string[]): CreateOptions {
  return {
    ...commandOptions(flags),
    ...networkOptions(flags),
    name: flags.name,
    image: flags.image,
    pull: flags.pull as CreateOptions["pull"],
    driver: flags.driver,
    accel: flags.accel as CreateOptions["accel"],
    entrypoint: flags.entrypoint === undefined ? undefined : [flags.entrypoint].filter(Boolean),
    cmd,
    // With no command of its own, a box holds the stdin of its image's default open.
    stdin: flags.interactive || (cmd.length > 0 || flags.entrypoint ? false : undefined),
    limits: limitOptions(flags),
    mounts: flags.volume.map(parseMount),
    hide: flags.hide,
    writableGit: flags["writable-git"],
    labels: labelsIn(flags.label),
    autoRemove: flags.rm,
    expiry: flags.expiry,
    idle: flags.idle,
    onIdle: flags["on-idle"] as CreateOptions["onIdle"],
    shared: flags.shared || undefined,
  };
}
