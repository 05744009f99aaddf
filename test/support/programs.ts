import { spawn } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { isRoot, ROOT, tempFolder, tempHome } from "./machine.ts";
import { listen } from "./streams.ts";

export const CLI = join(ROOT, "entry/holdfast.cjs");

/** Starts a program that is killed when the test ends. `done` gives its status and output. */
export function start([program, ...args], { input, env, atEnd = onTestFinished, ...options } = {}) {
  const child = spawn(program, args, { ...options, env: { ...process.env, ...env } });
  atEnd(() => void child.kill("SIGKILL"));
  child.stdin.on("error", () => {});
  if (input !== null) child.stdin.end(input);
  const [stdout, stderr] = [listen(child.stdout.setEncoding("utf8")), listen(child.stderr.setEncoding("utf8"))];
  const done = new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (status, signal) =>
      resolve({ status: status ?? signal, stdout: stdout.text, stderr: stderr.text }),
    );
  });
  return { child, stdout, stderr, done };
}

/** The CLI on a fresh home. A string is cut at its spaces, and an array is taken as it is. */
export function openCli(home = tempHome(), env = {}) {
  const words = (parts) => parts.flatMap((part) => (typeof part === "string" ? part.split(" ") : part));
  const begin = (parts, options = {}) =>
    start([CLI, ...words(parts)], {
      ...options,
      env: { HOLDFAST_HOME: home, ...env, ...options.env },
    });
  const cli = (...parts) => begin(parts).done;
  return Object.assign(cli, {
    home,
    start: (...parts) => begin(parts, { input: null }),
    with: (options, ...parts) => begin(parts, options).done,
    json: async (...parts) => JSON.parse((await cli(...parts)).stdout),
    /** A host shell in which `holdfast` is a command. */
    shell: (script, options = {}) =>
      start(["bash", "-c", `holdfast() { "$CLI" "$@"; }; ${script}`], {
        ...options,
        env: { HOLDFAST_HOME: home, CLI, ...env },
      }).done,
  });
}

/** A shell with mounts of its own and a fresh home, in which `holdfast` is a command. */
export function inNamespace(script, flags = isRoot ? "-m" : "-Urm") {
  const env = { HOLDFAST_HOME: tempFolder(), CLI };
  return start(["unshare", flags, "bash", "-c", `holdfast() { "$CLI" "$@"; }; ${script}`], { env }).done;
}
