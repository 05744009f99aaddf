// A stand-in for the controller of sandboxes.agents.x-k8s.io. Each Sandbox has one Pod of its own name.
import { keyOf, unless } from "../api.js";
import { until } from "../programs.js";
import { coalesce } from "./coalesce.js";

const [GROUP, VERSION] = ["agents.x-k8s.io", "v1beta1"];
const API = `/apis/${GROUP}/${VERSION}`;
const DEFINITION = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldSelector=metadata.name=sandboxes.${GROUP}`;
const RETRY_MS = 1000;

function podOf({ metadata: { name, uid }, spec: { podTemplate } }) {
  const owner = {
    apiVersion: `${GROUP}/${VERSION}`,
    kind: "Sandbox",
    name,
    uid,
    controller: true,
    blockOwnerDeletion: true,
  };
  return { metadata: { ...podTemplate.metadata, name, ownerReferences: [owner] }, spec: podTemplate.spec };
}

const holds = (object, type) => object.status?.conditions?.some((it) => it.type === type && it.status === "True");

async function control(api) {
  let [sandboxes, pods] = [];
  const changed = new Map();

  async function report({ metadata: { namespace, name }, status }, condition) {
    const [last] = status?.conditions ?? [];
    if (last?.reason === condition.reason && last.message === condition.message) return;
    const conditions = [{ type: "Ready", lastTransitionTime: new Date().toISOString(), ...condition }];
    const path = `${API}/namespaces/${namespace}/sandboxes/${name}/status`;
    await api.patch(path, { status: { conditions } }).catch(unless(404));
  }

  async function reconcile(metadata) {
    const [sandbox, pod] = [sandboxes.get(keyOf(metadata)), pods.get(keyOf(metadata))];
    const path = `/api/v1/namespaces/${metadata.namespace}/pods`;
    const isWanted = sandbox && !sandbox.metadata.deletionTimestamp && sandbox.spec.operatingMode !== "Suspended";
    if (!isWanted) {
      // The garbage collector would do this, but it takes up to 30 s to learn of a new kind.
      if (pod?.metadata.ownerReferences?.[0].kind !== "Sandbox" || pod.metadata.deletionTimestamp) return;
      const preconditions = { uid: pod.metadata.uid };
      return api.delete(`${path}/${metadata.name}`, { preconditions }).catch(unless(404, 409));
    }
    if (pod) {
      const [status, reason] = holds(pod, "Ready") ? ["True", "DependenciesReady"] : ["False", "DependenciesNotReady"];
      return report(sandbox, { status, reason, message: "" });
    }
    try {
      // The news of its deletion may come after that of its Pod's.
      if (await api.find(`${API}/namespaces/${metadata.namespace}/sandboxes/${metadata.name}`))
        await api.create(path, podOf(sandbox)).catch(unless(409));
    } catch (error) {
      setTimeout(note, RETRY_MS, sandbox);
      await report(sandbox, { status: "False", reason: "ReconcilerError", message: `Error seen: ${error.message}` });
    }
  }

  const catchUp = coalesce(async () => {
    for (const [key, metadata] of changed) {
      changed.delete(key);
      await reconcile(metadata);
    }
  });

  function note({ metadata }) {
    changed.set(keyOf(metadata), metadata);
    if (sandboxes) catchUp();
  }

  [sandboxes, pods] = await Promise.all([api.follow(`${API}/sandboxes`, note), api.follow("/api/v1/pods", note)]);
  catchUp();
}

/** It begins when the resource is defined. */
export async function controlSandboxes(api) {
  let hasBegun = false;
  await api.follow(DEFINITION, (definition) => {
    if (hasBegun || !holds(definition, "Established")) return;
    hasBegun = true;
    until("Sandboxes were served", () => api.get(`${API}/sandboxes`).catch(() => false)).then(() => control(api));
  });
}
