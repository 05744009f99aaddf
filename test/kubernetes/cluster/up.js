// node test/kubernetes/cluster/up.js: keeps a cluster up until it is interrupted, for debugging. It prints the path of
// a script that runs any command beside that cluster, such as `kubectl get pods -A` or `npx vitest run`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { KUBERNETES_BIN } from "../../../scripts/kubernetes.js";
import { ROOT } from "../../../scripts/project.js";
import { inClusterNamespaces, scratchFolder } from "../../../scripts/system.js";
import { startCluster } from "./cluster.js";

async function inside() {
  const dismissed = once(process, "disconnect");
  const stop = await startCluster();
  const { kubeconfig } = JSON.parse(fs.readFileSync(process.env.HOLDFAST_TEST_CLUSTER, "utf8"));
  const own = Object.entries(process.env).filter(([name]) => name.startsWith("HOLDFAST_"));
  const variables = {
    ...Object.fromEntries(own),
    KUBECONFIG: kubeconfig,
    PATH: `${KUBERNETES_BIN}:${process.env.PATH}`,
  };
  if (process.connected) process.send(variables);
  await dismissed;
  await stop();
}

function outside() {
  const [program, ...args] = [...inClusterNamespaces(), process.execPath, import.meta.filename];
  const child = spawn(program, args, { cwd: ROOT, detached: true, stdio: ["ignore", 2, 2, "ipc"] });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.connected && child.disconnect());
  child.on("exit", (status) => process.exit(status ?? 1));
  child.on("message", (variables) => {
    const enter = `nsenter --target ${child.pid} --net --mount --pid=/proc/${child.pid}/ns/pid_for_children`;
    const settings = Object.entries(variables).map(([name, value]) => `'${name}=${value}'`);
    const script = join(scratchFolder(), "enter");
    const environment = `env -i -C "$PWD" HOME="$HOME" TERM="$TERM" ${settings.join(" ")}`;
    fs.writeFileSync(script, `#!/bin/sh\nexec ${enter} ${environment} "$@"\n`, { mode: 0o755 });
    console.log(script);
  });
}

if (process.send) await inside();
else outside();
