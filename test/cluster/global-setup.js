// Starts the cluster: the control plane here, where it is fast, and its one node in a guest.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { NODE_ADDRESS as ROUTER } from "../kubernetes/cluster/addresses.js";
import { startControlPlane } from "../kubernetes/cluster/control-plane.js";
import { serveNames } from "../kubernetes/cluster/node/names.js";
import startNameServer from "../network/support/name-server.js";
import { enforcePolicies } from "./enforcer.js";
import { collectLogs } from "./logs.js";
import { NODE, onNode, startNode } from "./node.js";

const VERSIONS = `uname -sr; kubelet --version; stat -fc %T /sys/fs/cgroup
dpkg-query --show containerd runc containernetworking-plugins libseccomp2 apparmor`;
const VOLUMES = ["a", "b", "c", "d", "e", "f"];

/** A kubelet gives a local volume to a Pod's fsGroup, as it would a real disk. It would not a hostPath. */
async function offerVolume(api, name) {
  const path = `/volumes/${name}`;
  await onNode(`mkdir -p ${path}`);
  const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "In", values: [NODE.name] }];
  await api.create("/api/v1/persistentvolumes", {
    metadata: { name },
    spec: {
      capacity: { storage: "100Gi" },
      accessModes: ["ReadWriteOnce"],
      local: { path },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
    },
  });
}

async function isReady(api) {
  const node = await api.find(`/api/v1/nodes/${NODE.name}`);
  return node?.status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
}

export default async function setUp() {
  if (!process.env.HOLDFAST_TEST_PARTS)
    throw new Error("This changes the machine's network. Use npm run test:cluster.");
  const stopNameServer = await startNameServer();
  const plane = await startControlPlane({
    address: ROUTER,
    moreControllers: ["endpointslice"],
    moreFlags: { "kubelet-preferred-address-types": "InternalIP" },
  });
  const { api, url, ca, token, kubeconfig } = plane;
  const folder = fs.mkdtempSync(join(tmpdir(), "holdfast-guest-"));
  // For ../kubernetes/cluster/client.js.
  process.env.HOLDFAST_TEST_CLUSTER = join(plane.folder, "cluster.json");
  const description = { url, ca, token, kubeconfig, folder: plane.folder, nodeFolder: folder };
  fs.writeFileSync(process.env.HOLDFAST_TEST_CLUSTER, JSON.stringify(description));
  const resolver = await serveNames(await api.follow("/api/v1/services"));

  const machine = await startNode(folder, { ...JSON.parse(process.env.HOLDFAST_TEST_PARTS), kubeconfig });
  await machine.until("the node was ready", () => isReady(api));
  console.log(await onNode(VERSIONS));
  const stopEnforcing = await enforcePolicies(api);
  await collectLogs(api, folder);
  for (const name of VOLUMES) await offerVolume(api, name);

  return async () => {
    await stopEnforcing();
    await machine.stop();
    await plane.stop();
    resolver.close();
    stopNameServer();
  };
}
