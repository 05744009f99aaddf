// Debian's roots for the node and for the image's base. Their packages are installed in them, and never on this machine.
import { run } from "../../../scripts/project.js";
import { cached } from "./cache.js";

const NEEDLESS = ["doc", "man", "locale"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`);

function provideRoot(name, packages) {
  const options = ["--quiet", "--mode=unshare", "--variant=apt", `--include=${packages}`, ...NEEDLESS, "bookworm"];
  return cached(name, options, (path) => run("sh", ["-c", 'mmdebstrap --format=tar "$@" > "$0"', path, ...options]));
}

export function provideNodeRoot() {
  const runtime = ["containerd", "runc", "containernetworking-plugins", "apparmor"];
  return provideRoot("node.tar", [...runtime, "nftables", "iproute2", "kmod", "mount", "socat"]);
}

/** What Node's own slim image has, apart from Node. */
export function provideBaseRoot() {
  return provideRoot("base.tar", ["passwd", "libstdc++6"]);
}
