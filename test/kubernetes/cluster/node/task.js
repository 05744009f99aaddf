// One run of a container, by runc, in an overlay of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { bundleFolder, containerId, logFile, runtime } from "../layout.js";
import { outputOf, until } from "../programs.js";
import { limitMemory } from "./memory.js";
import { configurationOf } from "./oci.js";

const MAX_MESSAGE_BYTES = 4096;

// The root is mounted in a namespace that ends with the runtime.
const LAUNCH = 'mount -n -t overlay -o "nodev,$0" overlay root; exec "$@" 2>&1';

/** Without `volatile`, unmounting it would sync the whole disk. */
function overlayOf(layers, bundle, name) {
  const [upper, work] = [join(bundle, `${name}-upper`), join(bundle, `${name}-work`)];
  for (const folder of [upper, work]) fs.mkdirSync(folder);
  return `lowerdir=${layers.join(":")},upperdir=${upper},workdir=${work},volatile`;
}

function readIfThere(path) {
  return fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
}

/**
 * Resolves, once it runs or has failed to, to { startedAt, signal, ended }. `ended` resolves to the `terminated` of a
 * container's state.
 */
export async function startTask({ folder, pod, container, image, invocation, binds, holder }) {
  const [id, bundle] = [containerId(pod, container.name), bundleFolder(folder, pod, container.name)];
  const log = logFile(folder, pod.metadata, container.name);
  if (fs.existsSync(bundle)) await outputOf(["rm", "-rf", bundle]);
  for (const path of [join(bundle, "root"), dirname(log)]) fs.mkdirSync(path, { recursive: true });
  const [pidFile, messageFile, errorFile] = ["pid", "message", "errors"].map((name) => join(bundle, name));
  fs.writeFileSync(messageFile, "");
  fs.chmodSync(messageFile, 0o666);

  let [pid, hasEnded] = [0, false];
  const signal = (name) => {
    try {
      if (pid && !hasEnded) process.kill(pid, name);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  };
  const limit = container.resources?.limits?.memory;
  const memory = limit ? limitMemory(id, limit, () => signal("SIGKILL")) : null;

  const allBinds = [
    ...(image.binds?.() ?? []),
    ...binds,
    { source: messageFile, target: container.terminationMessagePath },
    ...(memory ? [{ source: memory.folder, target: "/sys/fs/cgroup/memory", readOnly: true }] : []),
  ];
  const usrOverlay = image.usrLayers && overlayOf(image.usrLayers, bundle, "usr");
  const hooks = memory ? { createRuntime: [memory.hook] } : {};
  const configuration = configurationOf({ pod, container, invocation, binds: allBinds, holder, usrOverlay });
  fs.writeFileSync(join(bundle, "config.json"), JSON.stringify({ ...configuration, hooks }));

  const logging = [`--log=${errorFile}`, "--log-format=json"];
  const run = [...runtime(folder), ...logging, "run", "--no-new-keyring", `--pid-file=${pidFile}`, id];
  const launch = ["--mount", "sh", "-ec", LAUNCH, overlayOf([image.root], bundle, "root"), ...run];
  const output = fs.openSync(log, "a");
  const child = spawn("unshare", launch, { cwd: bundle, stdio: ["ignore", output, "pipe"] });
  fs.closeSync(output);
  const startedAt = new Date().toISOString();

  async function end() {
    const [[status], complaint] = await Promise.all([once(child, "exit"), text(child.stderr)]);
    hasEnded = true;
    const wasKilled = memory?.hasKilled();
    await memory?.remove();
    const times = { startedAt, finishedAt: new Date().toISOString() };
    if (!wasKilled && !fs.existsSync(pidFile)) {
      const lastError = readIfThere(errorFile).trim().split("\n").at(-1);
      return {
        ...times,
        exitCode: 128,
        reason: "StartError",
        message: lastError ? JSON.parse(lastError).msg : complaint,
      };
    }
    const exitCode = status ?? 137;
    const usesLog = exitCode !== 0 && container.terminationMessagePolicy === "FallbackToLogsOnError";
    const message = (readIfThere(messageFile) || (usesLog ? readIfThere(log) : "")).slice(-MAX_MESSAGE_BYTES);
    return { ...times, exitCode, reason: wasKilled ? "OOMKilled" : exitCode === 0 ? "Completed" : "Error", message };
  }

  const ended = end();
  await until(`${id} had started`, () => {
    pid = Number(readIfThere(pidFile));
    return pid || hasEnded;
  });
  return { startedAt, signal, ended };
}
