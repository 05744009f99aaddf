// The stand-in node: what a kubelet, a container runtime, a network plugin and a storage driver do, as far as the
// tests need it. It runs until SIGTERM, and then leaves nothing behind.
import * as fs from "node:fs";
import { NODE_ADDRESS, NODE_NAME } from "../addresses.js";
import { connectApi } from "../api.js";
import { outputOf } from "../programs.js";
import { provisionClaims } from "./claims.js";
import { Images } from "./images.js";
import { serveNames } from "./names.js";
import { Network } from "./network.js";
import { controlSandboxes } from "./sandboxes.js";
import { PodWorker } from "./worker.js";

// More than the machine has, since requests are only booked.
const CAPACITY = { cpu: "256", memory: "512Gi", "ephemeral-storage": "1Ti", pods: "2000" };

const { nodeFolder: folder, ...access } = JSON.parse(fs.readFileSync(process.env.HOLDFAST_TEST_CLUSTER, "utf8"));
const api = connectApi(access);
/** By the Pod's UID. */
const workers = new Map();
let isLeaving = false;

async function leave(status) {
  if (isLeaving) return;
  isLeaving = true;
  await Promise.allSettled([...workers.values()].map((worker) => worker.forget()));
  await outputOf(["rm", "-rf", folder]);
  process.exit(status);
}

function attend(node, pod, isGone) {
  const { uid } = pod.metadata;
  if (isLeaving || pod.spec.nodeName !== NODE_NAME) return;
  if (isGone)
    return void workers
      .get(uid)
      ?.forget()
      .finally(() => workers.delete(uid));
  if (!workers.has(uid)) workers.set(uid, new PodWorker(node, pod));
  workers.get(uid).update(pod);
}

function register() {
  const labels = {
    "kubernetes.io/hostname": NODE_NAME,
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": process.arch === "x64" ? "amd64" : process.arch,
    "topology.kubernetes.io/zone": "only",
  };
  const status = {
    capacity: CAPACITY,
    addresses: [{ type: "InternalIP", address: NODE_ADDRESS }],
    conditions: [{ type: "Ready", status: "True" }],
  };
  return api.create("/api/v1/nodes", { metadata: { name: NODE_NAME, labels }, status });
}

process.umask(0o022);
process.on("SIGTERM", () => leave(0));
process.on("uncaughtException", (error) => {
  if (!isLeaving) console.error("The stand-in node has failed:", error);
  leave(1);
});

const network = await Network.open(api, access.url);
const node = { api, folder, network, images: new Images(api, folder) };
await Promise.all([
  serveNames(network.services),
  provisionClaims(api, folder),
  controlSandboxes(api),
  api.follow("/api/v1/pods", (pod, isGone) => attend(node, pod, isGone)),
]);
await register();
