// What a Pod's containers share: its namespaces, its link to the node, and the files that describe them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { NODE_ADDRESS } from "../addresses.js";
import { outputOf } from "../programs.js";
import { DOMAIN } from "./names.js";

export function hostnameOf({ metadata, spec }) {
  return spec.hostname ?? metadata.name.slice(0, 63);
}

function resolverSettings({ metadata, spec: { dnsPolicy, dnsConfig = {} } }) {
  const { nameservers = [], searches = [], options = [] } = dnsConfig;
  const usual = (...values) => (dnsPolicy === "None" ? [] : values);
  const line = (keyword, words) => (words.length > 0 ? [`${keyword} ${words.join(" ")}\n`] : []);
  return [
    ...line("search", [...usual(`${metadata.namespace}.svc.${DOMAIN}`, `svc.${DOMAIN}`, DOMAIN), ...searches]),
    ...[...usual(NODE_ADDRESS), ...nameservers].flatMap((address) => line("nameserver", [address])),
    ...line("options", [...usual("ndots:5"), ...options.map(({ name, value }) => (value ? `${name}:${value}` : name))]),
  ].join("");
}

/** Writes them in `folder`, and gives their paths there by their paths in a container. */
export function writeNetworkFiles(folder, pod) {
  const hosts = [
    "127.0.0.1\tlocalhost",
    "::1\tlocalhost ip6-localhost ip6-loopback",
    `${pod.status.podIP}\t${hostnameOf(pod)}`,
    ...(pod.spec.hostAliases ?? []).map(({ ip, hostnames }) => [ip, ...hostnames].join("\t")),
  ];
  const files = {
    hosts: `${hosts.join("\n")}\n`,
    hostname: `${hostnameOf(pod)}\n`,
    "resolv.conf": resolverSettings(pod),
  };
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(join(folder, name), content);
  return Object.fromEntries(Object.keys(files).map((name) => [`/etc/${name}`, join(folder, name)]));
}

// It becomes a process that only holds the namespaces, until its input is closed.
const HOLD = `
  printf %s "$1" | ip -batch -
  shift
  while [ $# -gt 0 ]; do echo "$2" > "/proc/sys/$1"; shift 2; done
  echo
  exec cat`;

/** Resolves to { pid, close }. The namespaces are those of that process, and the link goes with them. */
export async function openNamespaces(pod) {
  const address = pod.status.podIP;
  const link = `pod${address.split(".").slice(2).join("-")}`;
  const inside = `link set lo up
    link add eth0 type veth peer name ${link} netns ${process.pid}
    link set eth0 addrgenmode none up
    address add ${address}/32 dev eth0
    route add default via ${NODE_ADDRESS} dev eth0 onlink\n`;
  const outside = `link set ${link} addrgenmode none up
    route add ${address} dev ${link} src ${NODE_ADDRESS}\n`;
  const sysctls = [{ name: "kernel.hostname", value: hostnameOf(pod) }, ...(pod.spec.securityContext?.sysctls ?? [])];
  // Any other would change the machine.
  const foreign = sysctls.slice(1).find(({ name }) => !/^net(\.\w+)+$/.test(name));
  if (foreign) throw new Error(`The stand-in node does not set ${foreign.name}.`);
  const settings = sysctls.flatMap(({ name, value }) => [name.replaceAll(".", "/"), value]);

  const holder = spawn("unshare", ["--net", "--ipc", "--uts", "sh", "-ec", HOLD, "sh", inside, ...settings]);
  const [complaint, ended] = [text(holder.stderr), once(holder, "exit")];
  const close = () => {
    holder.stdin.destroy();
    return ended;
  };
  try {
    const isHeld = await Promise.race([once(holder.stdout, "data").then(() => true), ended.then(() => false)]);
    if (!isHeld) throw new Error(`Could not make the Pod's network: ${await complaint}`);
    await outputOf(["ip", "-batch", "-"], { input: outside });
  } catch (error) {
    await close();
    throw error;
  }
  return { pid: holder.pid, close };
}
