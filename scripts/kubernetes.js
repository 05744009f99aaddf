// Kubernetes' own programs, for the tests and the benchmarks. Debian has no API server, so they are conda-forge's.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { isInstalled, ROOT } from "./project.js";

const PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "kubernetes-helm=4.2.0", "etcd=3.4.16"];

const KUBERNETES = join(ROOT, ".cache/kubernetes");
/** It has etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubelet, kube-proxy, kubectl and helm. */
export const KUBERNETES_BIN = join(KUBERNETES, "bin");

/** Returns whether .cache/kubernetes has them now. Only fetching them needs micromamba. */
export function provideKubernetes() {
  // Written last, so that a fetch that was cut short is made again, as is one of other versions.
  const [stamp, wanted] = [join(KUBERNETES, "packages"), `${PACKAGES.join("\n")}\n`];
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === wanted) return true;
  if (!isInstalled("micromamba")) return false;
  fs.rmSync(KUBERNETES, { recursive: true, force: true });
  const options = ["--yes", "--quiet", "--prefix", KUBERNETES, "--override-channels", "--channel", "conda-forge"];
  const { status } = spawnSync("micromamba", ["create", ...options, ...PACKAGES], { stdio: ["ignore", 2, 2] });
  if (status === 0) fs.writeFileSync(stamp, wanted);
  return status === 0;
}
