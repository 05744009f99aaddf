// The two parts of the Kubernetes client that are used. Its index would bring in every generated client too.
export { KubeConfig } from "@kubernetes/client-node/dist/config.js";
export { Watch } from "@kubernetes/client-node/dist/watch.js";
