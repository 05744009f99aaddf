// A whole cluster: a control plane and the stand-in node. It needs root, and the namespaces of `inClusterNamespaces`.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import startNameServer from "../../network/support/name-server.js";
import { NODE_ADDRESS, NODE_NAME } from "./addresses.js";
import { startControlPlane } from "./control-plane.js";
import { withReadOnlyCgroups } from "./node/memory.js";
import { startDaemon } from "./programs.js";

/** Afterwards client.js works, in this process and in those that it starts. Resolves to what stops the cluster. */
export async function startCluster() {
  if (!process.env.HOLDFAST_TEST_KUBERNETES)
    throw new Error(
      "A node changes its machine's network. Start this under inClusterNamespaces() of scripts/system.js.",
    );
  const stopNameServer = await startNameServer();
  const plane = await startControlPlane({ address: NODE_ADDRESS });
  const { url, ca, token, kubeconfig } = plane;
  const nodeFolder = fs.mkdtempSync(join(tmpdir(), "holdfast-node-"));
  const description = join(plane.folder, "cluster.json");
  fs.writeFileSync(description, JSON.stringify({ url, ca, token, kubeconfig, folder: plane.folder, nodeFolder }));
  process.env.HOLDFAST_TEST_CLUSTER = description;

  const log = join(plane.folder, "node.log");
  const main = [process.execPath, join(import.meta.dirname, "node/main.js")];
  // enter.sh waits for this lock.
  const command = ["flock", "--no-fork", "/dev/shm", ...withReadOnlyCgroups(), ...main];
  const node = startDaemon(command, { log, signal: "SIGTERM" });

  async function stop() {
    await node.stop();
    // It writes only of its own faults.
    process.stderr.write(fs.readFileSync(log));
    await plane.stop();
    stopNameServer();
  }

  try {
    await node.until("the node was registered", () => plane.api.find(`/api/v1/nodes/${NODE_NAME}`));
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}
