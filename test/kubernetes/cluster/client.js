// What a test or a benchmark does with the cluster that startCluster() has started. Import it only after that.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { KUBERNETES_BIN } from "../../../scripts/kubernetes.js";
import { connectApi } from "./api.js";
import { readAuditLog } from "./audit.js";
import { bundleFolder, containerId, logFile, runtime } from "./layout.js";
import { attempt, outputOf, until } from "./programs.js";

export { NODE_ADDRESS, NODE_NAME, PUBLIC_ADDRESS } from "./addresses.js";
export { canLimitMemory } from "./node/memory.js";
export { OWN_IMAGE } from "./node/own-image.js";
export { ENFORCEMENT_LABEL } from "./policy-rules.js";

/** { url, ca, token, kubeconfig } are the administrator's. `folder` is the control plane's, with its logs. */
export const cluster = JSON.parse(fs.readFileSync(process.env.HOLDFAST_TEST_CLUSTER, "utf8"));
export const api = connectApi(cluster);

// Every other kind is taken to be in the core group.
const GROUPS = {
  "apps/v1": ["deployments", "replicasets"],
  "batch/v1": ["jobs"],
  "policy/v1": ["poddisruptionbudgets"],
  "networking.k8s.io/v1": ["networkpolicies", "ingresses"],
  "rbac.authorization.k8s.io/v1": ["roles", "rolebindings"],
  "agents.x-k8s.io/v1beta1": ["sandboxes"],
};

function pathOf(namespace, plural) {
  const group = Object.keys(GROUPS).find((name) => GROUPS[name].includes(plural));
  return `${group ? `/apis/${group}` : "/api/v1"}/namespaces/${namespace}/${plural}`;
}

/** A string is cut at its spaces, an array is taken as it is, and an object is given as JSON on stdin. */
function tool(name) {
  const env = { PATH: process.env.PATH, HOME: cluster.folder, KUBECONFIG: cluster.kubeconfig, GOGC: "400" };
  const using =
    (run) =>
    (...parts) => {
      const input = parts.find((part) => part.constructor === Object);
      const words = parts.filter((part) => part !== input).flatMap((part) => part.split?.(" ") ?? part);
      return run([join(KUBERNETES_BIN, name), ...words], { env, input: JSON.stringify(input) });
    };
  return Object.assign(using(outputOf), { attempt: using(attempt) });
}

/** They resolve to stdout, and reject if the program fails. Their `attempt` gives { status, stdout, stderr }. */
export const [kubectl, helm] = [tool("kubectl"), tool("helm")];

/** Resolves to undefined if there is no such object. These four cost far less than a run of kubectl. */
export function get(namespace, plural, name) {
  return api.find(`${pathOf(namespace, plural)}/${name}`);
}

export async function list(namespace, plural, labelSelector = "") {
  return (await api.get(`${pathOf(namespace, plural)}?${new URLSearchParams({ labelSelector })}`)).items;
}

export function create(namespace, plural, object) {
  return api.create(pathOf(namespace, plural), object);
}

/** `options` are DeleteOptions, such as { gracePeriodSeconds: 0 }. It does not wait until the object has gone. */
export function remove(namespace, plural, name, options) {
  return api.delete(`${pathOf(namespace, plural)}/${name}`, options);
}

/** Resolves to its name, once Pods can be made in it. */
export async function createNamespace(labels = {}) {
  const { name } = (await api.create("/api/v1/namespaces", { metadata: { generateName: "test-", labels } })).metadata;
  await until(`${name} had its service account`, () => get(name, "serviceaccounts", "default"));
  return name;
}

/** Its Pods are killed at once. The rest follows some seconds later, which nobody need wait for. */
export async function removeNamespace(name) {
  await api.delete(`/api/v1/namespaces/${name}`);
  await api.delete(pathOf(name, "pods"), { gracePeriodSeconds: 0 });
}

export async function serviceUrl(namespace, name, port) {
  const { clusterIP, ports } = (await get(namespace, "services", name)).spec;
  return `http://${clusterIP}:${port ?? ports[0].port}`;
}

/** A container's stdout and stderr so far, also once its Pod has gone. Here and below, `pod` is the API's object. */
export function logOf(pod, container = pod.spec.containers[0].name) {
  const path = logFile(cluster.nodeFolder, pod.metadata, container);
  return fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
}

/** The output of every container that has run in a namespace, by "POD/CONTAINER". */
export function logsIn(namespace) {
  const folder = dirname(dirname(logFile(cluster.nodeFolder, { namespace, name: "any" }, "any")));
  const files = fs.existsSync(folder) ? fs.readdirSync(folder, { recursive: true }) : [];
  const read = (name) => [name.slice(0, -".log".length), fs.readFileSync(join(folder, name), "utf8")];
  return Object.fromEntries(files.filter((name) => name.endsWith(".log")).map(read));
}

/** Of a running container's PID 1, as this process sees it. */
export function pidOf(pod, container = pod.spec.containers[0].name) {
  return Number(fs.readFileSync(join(bundleFolder(cluster.nodeFolder, pod, container), "pid"), "utf8"));
}

/** In place of `kubectl exec`, but outside any memory limit. Resolves to { status, stdout, stderr }. */
export function execIn(pod, container, command) {
  return attempt([...runtime(cluster.nodeFolder), "exec", containerId(pod, container), ...command]);
}

/** Each request so far by a service account, as an Event with `user.username`, `verb`, `objectRef` and so on. */
export function auditLog() {
  return readAuditLog(join(cluster.folder, "audit.log"));
}
