// The node: an emulated machine with Debian's kernel, containerd and a kubelet, at the other end of a tap.
import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { KUBERNETES_BIN } from "../../scripts/kubernetes.js";
import { ROOT } from "../../scripts/project.js";
import { POD_RANGE, NODE_ADDRESS as ROUTER, SERVICE_RANGE } from "../kubernetes/cluster/addresses.js";
import { outputOf, startDaemon } from "../kubernetes/cluster/programs.js";

export const NODE = { name: "guest", address: "10.1.0.6" };

const KERNEL = join(ROOT, ".cache/kernel");
const SHELL_PORT = 2323;
const TAP = "node";
// Unpacking Holdfast's image takes minutes there.
const BOOT_PATIENCE_MS = 900_000;

async function makeDisk(folder, { root: archive, images, kubeconfig }) {
  const [root, disk] = [join(folder, "root"), join(folder, "disk")];
  fs.mkdirSync(root);
  await outputOf(["tar", "-xf", archive, "-C", root, "--exclude=./dev/*"]);
  const copy = (from, to) => fs.cpSync(from, join(root, to), { recursive: true });
  copy(join(KERNEL, "package/lib/modules"), "usr/lib/modules");
  await outputOf(["chroot", root, "/usr/sbin/depmod", ...fs.readdirSync(join(root, "usr/lib/modules"))]);

  copy(join(import.meta.dirname, "guest"), "node");
  copy(kubeconfig, "node/kubeconfig");
  for (const name of ["kubelet", "kube-proxy"]) copy(join(KUBERNETES_BIN, name), `node/${name}`);
  for (const [index, image] of images.entries()) copy(image, `node/images/${index}.tar`);
  const settings = `NAME=${NODE.name} ADDRESS=${NODE.address} ROUTER=${ROUTER} SHELL_PORT=${SHELL_PORT}\n`;
  fs.writeFileSync(join(root, "node/settings"), settings);

  await outputOf(["mkfs.ext4", "-q", "-d", root, disk, "8g"]);
  fs.rmSync(root, { recursive: true });
  return disk;
}

async function makeTap() {
  const commands = [
    `tuntap add ${TAP} mode tap`,
    `link set ${TAP} up`,
    `route add ${NODE.address} dev ${TAP} src ${ROUTER}`,
    ...[POD_RANGE, SERVICE_RANGE].map((range) => `route add ${range} via ${NODE.address} src ${ROUTER}`),
  ];
  await outputOf(["ip", "-batch", "-"], { input: commands.join("\n") });
}

/** `parts` has the paths of its `root`, its `images` and its `kubeconfig`. Resolves to QEMU, as a daemon. */
export async function startNode(folder, parts) {
  const disk = await makeDisk(folder, parts);
  await makeTap();
  const options = {
    accel: "tcg",
    // The default one lacks instructions that libsql takes for granted.
    cpu: "Nehalem",
    smp: "2",
    m: "4g",
    display: "none",
    serial: "stdio",
    kernel: join(KERNEL, "vmlinuz"),
    append: "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off init=/node/init",
    drive: `file=${disk},format=raw,if=none,id=disk,cache=unsafe`,
    device: "nvme,drive=disk,serial=1",
    nic: `tap,ifname=${TAP},script=no,downscript=no,model=virtio-net-pci`,
  };
  const flags = Object.entries(options).flatMap(([flag, value]) => [`-${flag}`, value]);
  const log = join(folder, "console.log");
  return startDaemon(["qemu-system-x86_64", "-nodefaults", ...flags], {
    log,
    patienceMs: BOOT_PATIENCE_MS,
  });
}

/** Runs a script as the node's root. Resolves to its stdout and stderr together, and rejects if it fails. */
export async function onNode(script) {
  // Otherwise a script that a reset has cut short would be waited for without end.
  const socket = connect(SHELL_PORT, NODE.address).setKeepAlive(true, 5000);
  const answer = await text(socket.end(`(\n${script}\n) < /dev/null; echo " $?"\n`));
  if (!answer.endsWith(" 0\n")) throw new Error(`On the node, this failed:\n${script}\n${answer}`);
  return answer.slice(0, -" 0\n".length);
}

/** Kills the first process of a Pod's first container, as a crash would. `pod` is the API's object. */
export function killContainer({ status }) {
  const id = status.containerStatuses[0].containerID.replace("containerd://", "");
  return onNode(`ctr --namespace k8s.io tasks kill --signal KILL ${id}`);
}

/** Lets containerd pull from the registry at "HOST:PORT" without TLS. */
export function allowPlainHttp(registry) {
  const folder = `/node/registries/${registry}`;
  return onNode(`mkdir -p ${folder}; echo '[host."http://${registry}"]' > ${folder}/hosts.toml`);
}

/** As its reset button would, but with its disk written. It comes back by itself. */
export function resetNode() {
  // The answer has to leave first.
  return onNode("sync; (sleep 1; echo b > /proc/sysrq-trigger) > /dev/null 2>&1 &");
}
