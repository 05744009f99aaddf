// Runs OpenSSH's programs, in sessions of their own, so that none can ask anything at the gateway's terminal.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, explained, unless } from "../../support/failures.ts";
import type { Launch } from "../access.ts";

const PATIENCE_MS = 20_000;
const MAX_OUTPUT_CHARACTERS = 256 * 1024;

export async function start({ program, args, cwd, env }: Launch): Promise<ChildProcessWithoutNullStreams> {
  const child = spawn(program, args, { cwd, env, detached: true });
  await once(child, "spawn").catch((error) => {
    if (errorCode(error) !== "ENOENT") throw explained(`run ${program}`, error);
    throw new HoldfastError("unsupported", `The gateway's machine has no ${program}. Install openssh-client there.`);
  });
  child.on("error", ignore).stdin.on("error", ignore);
  // A jump host's ssh, or a ProxyCommand, would otherwise stay for as long as its own connection hangs.
  child.once("exit", () => killGroup(child));
  return child;
}

function killGroup({ pid }: ChildProcessWithoutNullStreams): void {
  if (pid) unless(["ESRCH", "EPERM"], () => process.kill(-pid, "SIGKILL"));
}

export function end(child: ChildProcessWithoutNullStreams): void {
  child.kill("SIGKILL");
}

/** Resolves to what it printed, whatever its status. */
export async function outputOf(launch: Launch): Promise<string> {
  const child = await start(launch);
  const timer = setTimeout(() => end(child), PATIENCE_MS);
  let output = "";
  child.stdin.end();
  child.stderr.resume();
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    if (output.length < MAX_OUTPUT_CHARACTERS) output += text;
  });
  await once(child, "close").finally(() => clearTimeout(timer));
  return output;
}
