// Running other programs, and waiting for what they do.
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

// Only there to end a hang.
const PATIENCE_MS = 120_000;

/** Resolves to { status, stdout, stderr }, whatever the status is. */
export function attempt([program, ...args], { input, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, options);
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
    child.stdin.on("error", () => {}).end(input);
    child.on("error", reject).on("close", (status, signal) => resolve({ status: status ?? signal, ...output }));
  });
}

/** Resolves to its output, or rejects with what it said. */
export async function outputOf(command, options) {
  const { status, stdout, stderr } = await attempt(command, options);
  if (status !== 0) throw new Error(`${command.join(" ")} ended with ${status}: ${stderr.trim()}`);
  return stdout;
}

/** Resolves to the first answer of `check` that is truthy. */
export async function until(what, check, patienceMs = PATIENCE_MS) {
  const started = Date.now();
  for (;;) {
    const answer = await check();
    if (answer) return answer;
    const waited = Date.now() - started;
    if (waited > patienceMs) throw new Error(`Gave up waiting until ${what}.`);
    await sleep(Math.min(2 + waited / 10, 100));
  }
}

/** Starts a server that appends to `log`, and that is sent `signal` by `stop` or when this process ends. */
export function startDaemon(command, { log, env, signal = "SIGKILL", patienceMs }) {
  const output = fs.openSync(log, "a");
  // In a session of its own, it is left to be stopped in its turn after a Ctrl-C.
  const options = { env, detached: true, stdio: ["ignore", output, output] };
  const child = spawn("setpriv", ["--pdeathsig", signal, ...command], options);
  fs.closeSync(output);
  const ended = new Promise((resolve) => child.on("close", resolve));
  return {
    pid: child.pid,
    /** Fails at once, with the end of the log, if the server has ended. */
    until: (what, check) =>
      until(
        what,
        () => {
          if (child.exitCode === null && child.signalCode === null) return check();
          throw new Error(`${command[0]} ended before ${what}:\n${fs.readFileSync(log, "utf8").slice(-2000)}`);
        },
        patienceMs,
      ),
    async stop() {
      child.kill(signal);
      await ended;
    },
  };
}
