// Where the node keeps what the tests also look at. `folder` is the node's.
import { join } from "node:path";

export function podFolder(folder, pod) {
  return join(folder, "pods", pod.metadata.uid);
}

/** It has config.json, and while the container runs, the file `pid`. */
export function bundleFolder(folder, pod, container) {
  return join(podFolder(folder, pod), "containers", container);
}

/** It outlasts the Pod. A restart, or a later Pod of the same name, adds to it. */
export function logFile(folder, { namespace, name }, container) {
  return join(folder, "logs", namespace, name, `${container}.log`);
}

export function containerId(pod, container) {
  return `${pod.metadata.uid}-${container}`;
}

/** The start of a command. As "rootless", runc does without the cgroups that it may not make: see node/memory.js. */
export function runtime(folder) {
  return ["runc", `--root=${join(folder, "runtime")}`, "--rootless=true"];
}
