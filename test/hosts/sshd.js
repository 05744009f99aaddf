// A real OpenSSH server, in mount and PID namespaces of its own, so that all that runs on it ends with it.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { freePort } from "../support/ports.js";

const isRoot = process.geteuid() === 0;
// No interface has it, so whatever is sent there is dropped without a word.
const NOBODYS_MAC = "02:00:00:00:00:01";

export function makeKey(path) {
  for (const file of [path, `${path}.pub`]) fs.rmSync(file, { force: true });
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path]);
  return fs.readFileSync(`${path}.pub`, "utf8").trim();
}

function readOrNothing(path) {
  try {
    return fs.readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function childrenOf(pid) {
  return readOrNothing(`/proc/${pid}/task/${pid}/children`).split(" ").filter(Boolean).map(Number);
}

function hears(stream, text) {
  let heard = "";
  return new Promise((resolve, reject) => {
    stream.on("data", (chunk) => {
      heard += chunk;
      if (heard.includes(text)) resolve();
    });
    stream.on("close", () => reject(new Error(`sshd did not start: ${heard}`)));
  });
}

/**
 * Its one user is "dev", with `home` as the files of their home folder. With `subnet`, a number, it has a network
 * namespace too, joined to this one, which must not be the machine's; that needs root. Otherwise it is on a port of the loopback.
 */
export async function startSshd(folder, { shell = "/bin/bash", home = {}, settings = [], subnet } = {}) {
  const at = (name) => join(folder, name);
  const [address, port] = subnet ? [`10.77.${subnet}.2`, 22] : ["127.0.0.1", await freePort()];
  const [uid, gid, hostKey] = [process.geteuid(), process.getegid(), makeKey(at("host_key"))];
  const server = [
    `ListenAddress ${address}:${port}`,
    `HostKey ${at("host_key")}`,
    `AuthorizedKeysFile ${at("authorized_keys")}`,
    "PidFile none\nUsePAM no\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no",
  ];
  const client = [
    `Host ${address} box\nHostName ${address}\nPort ${port}\nUser dev\nIdentityFile ${at("key")}\nIdentitiesOnly yes`,
    `UserKnownHostsFile ${at("known_hosts")}\nGlobalKnownHostsFile /dev/null\n`,
  ];
  const files = {
    passwd: `dev:*:${uid}:${gid}::/home/dev:${shell}\nsshd:*:100:100::/run/sshd:/bin/false\n`,
    group: `dev:x:${gid}:\n`,
    sshd_config: `${[...settings, ...server].join("\n")}\n`,
    ssh_config: client.join("\n"),
    authorized_keys: `${makeKey(at("key"))}\n`,
    known_hosts: `${subnet ? address : `[${address}]:${port}`} ${hostKey}\n`,
    "home/.gitconfig": "[user]\nname = dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n",
    "home/.bash_profile": "PS1='ready> '\n",
    ...Object.fromEntries(Object.entries(home).map(([name, content]) => [`home/${name}`, content])),
  };
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), content, { mode: String(content).startsWith("#!") ? 0o755 : 0o644 });
  }

  const spaces = ["--mount", "--pid", "--mount-proc", "--kill-child", ...(subnet ? ["--net"] : [])];
  const asUser = isRoot ? [] : ["--map-current-user", "--keep-caps"];
  const child = spawn("unshare", [...asUser, ...spaces, "sh", join(import.meta.dirname, "sshd.sh"), folder]);
  const [listening, ended] = [hears(child.stderr, "Server listening"), once(child, "exit")];
  await Promise.race([hears(child.stdout, "made"), listening]);
  const [pid] = childrenOf(child.pid);
  const [near, far] = [`near${subnet}`, `10.77.${subnet}.1`];
  const ip = (line) => execFileSync("ip", line.split(" "));
  const ipThere = (line) => execFileSync("nsenter", [`--net=/proc/${pid}/ns/net`, "ip", ...line.split(" ")]);
  if (subnet) {
    for (const line of [`link add ${near} type veth peer eth0 netns ${pid}`, `addr add ${far}/24 dev ${near}`])
      ip(line);
    ip(`link set ${near} up`);
    for (const line of ["link set lo up", `addr add ${address}/24 dev eth0`, "link set eth0 up"]) ipThere(line);
  }
  child.stdin.end("\n");
  await listening;

  const root = `/proc/${pid}/root`;
  return {
    address,
    port,
    /** Of a path there, as it can be reached from here. */
    path: (path) => join(root, path.startsWith("/") ? "" : "home/dev", path),
    /** Of its own files here: host_key, known_hosts, authorized_keys, key. */
    at,
    /** For `hosts.create`. */
    given: { destination: "box", ssh_config: at("ssh_config") },
    /** Its processes, by their own pids. */
    processes: () =>
      fs
        .readdirSync(`${root}/proc`)
        .filter((name) => /^\d+$/.test(name))
        .map((name) => {
          const [argv, env] = ["cmdline", "environ"].map((file) =>
            readOrNothing(`${root}/proc/${name}/${file}`).split("\0"),
          );
          const [, state, parent] = /\) (\S) (\d+)/.exec(readOrNothing(`${root}/proc/${name}/stat`)) ?? [];
          const variables = Object.fromEntries(env.map((text) => text.split(/=(.*)/s, 2)));
          return { pid: Number(name), parent: Number(parent), state, argv: argv.slice(0, -1), env: variables };
        })
        .filter(({ argv }) => argv.length > 0),
    /** Here, the pids of the processes that serve its connections. */
    connections() {
      const served = (parent) => childrenOf(parent).filter((each) => /^sshd/.test(readOrNothing(`/proc/${each}/comm`)));
      const under = (parent) => served(parent).flatMap((each) => [each, ...under(each)]);
      return under(pid);
    },
    /** Here, the pids of its relays. */
    relays: () => childrenOf(pid).filter(isRelay),
    killConnections() {
      for (const each of this.connections()) spawn("kill", ["-KILL", String(each)]);
    },
    /** While it is stopped, connections are made and never answered. */
    signal: (name) => process.kill(pid, name),
    dropPackets() {
      ip(`neigh replace ${address} lladdr ${NOBODYS_MAC} dev ${near} nud permanent`);
      ipThere(`neigh replace ${far} lladdr ${NOBODYS_MAC} dev eth0 nud permanent`);
    },
    passPackets() {
      ip(`neigh del ${address} dev ${near}`);
      ipThere(`neigh del ${far} dev eth0`);
    },
    async stop() {
      child.kill("SIGKILL");
      await ended;
    },
  };
}

/** A bridge's stdin is its link. */
function isRelay(pid) {
  try {
    return (
      fs.readlinkSync(`/proc/${pid}/fd/0`) === "/dev/null" &&
      readOrNothing(`/proc/${pid}/cmdline`).includes("\0relay\0")
    );
  } catch {
    return false;
  }
}
