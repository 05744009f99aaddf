// A real control plane: etcd, the API server, the controller manager and the scheduler. It needs no privilege.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { KUBERNETES_BIN } from "../../../scripts/kubernetes.js";
import { API_SERVICE_ADDRESS, SERVICE_RANGE } from "./addresses.js";
import { connectApi } from "./api.js";
import { AUDIT_POLICY, readAuditLog } from "./audit.js";
import { kubeconfigOf, makeCredentials } from "./credentials.js";
import { startDaemon } from "./programs.js";

const CONTROLLERS = [
  "deployment",
  "replicaset",
  "job",
  "garbage-collector",
  "serviceaccount",
  "root-ca-certificate-publisher",
  "namespace",
  "resourcequota",
  "persistentvolume-binder",
  "persistentvolume-protection",
  "persistentvolumeclaim-protection",
  "disruption",
];
const CLIENT_FLAGS = {
  "leader-elect": false,
  "secure-port": 0,
  "kube-api-qps": 1000,
  "kube-api-burst": 1000,
  // It needs a newer etcd.
  "feature-gates": "WatchListClient=false",
};
// Go then collects its garbage a quarter as often: processors are scarcer than memory.
const ENVIRONMENT = { PATH: process.env.PATH, GOGC: "400" };

/** It is below the ports of outgoing connections, so that none takes it while a server is stopped. */
async function freePort(address) {
  const port = randomInt(20_000, 32_000);
  const server = createServer().listen(port, address);
  try {
    await once(server, "listening");
  } catch (error) {
    if (error.code === "EADDRINUSE") return freePort(address);
    throw error;
  }
  await once(server.close(), "close");
  return port;
}

function etcdFlags(folder, url, peerUrl) {
  return {
    "data-dir": join(folder, "etcd"),
    "unsafe-no-fsync": true,
    "listen-client-urls": url,
    "advertise-client-urls": url,
    "listen-peer-urls": peerUrl,
    "initial-advertise-peer-urls": peerUrl,
    "initial-cluster": `default=${peerUrl}`,
    // A lone member still waits for an election.
    "heartbeat-interval": 50,
    "election-timeout": 250,
  };
}

function apiServerFlags(folder, { address, port, etcdUrl, watchCache }) {
  return {
    "etcd-servers": etcdUrl,
    "watch-cache": watchCache,
    "bind-address": address,
    "advertise-address": address,
    "secure-port": port,
    // No Service may lead to loopback.
    "endpoint-reconciler-type": address.startsWith("127.") ? "none" : "master-count",
    "service-cluster-ip-range": SERVICE_RANGE,
    "tls-cert-file": join(folder, "server.crt"),
    "tls-private-key-file": join(folder, "server.key"),
    "token-auth-file": join(folder, "tokens.csv"),
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-account-key-file": join(folder, "accounts.key"),
    "service-account-signing-key-file": join(folder, "accounts.key"),
    "authorization-mode": "RBAC",
    // As on most clusters, so that it is Pod Security that refuses such a Pod.
    "allow-privileged": true,
    "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
    // No controller runs that would take a new node's taint off.
    "disable-admission-plugins": "TaintNodesByCondition",
    "enable-priority-and-fairness": false,
    "audit-policy-file": join(folder, "audit-policy.json"),
    "audit-log-path": join(folder, "audit.log"),
    "audit-log-maxsize": 1000,
  };
}

async function compact(etcdUrl) {
  const call = async (name, body) => {
    const response = await fetch(`${etcdUrl}/v3/kv/${name}`, { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused a ${name}: ${await response.text()}`);
    return response.json();
  };
  // A watch starts one revision after the last that its client saw, so it takes two more to leave every client behind.
  const put = () => call("put", { key: btoa("/compaction") });
  await put();
  await call("compaction", { revision: (await put()).header.revision, physical: true });
}

/**
 * Resolves once it serves. The API server listens on `address`, at a free port. With `controllers: false` there is
 * neither a controller manager nor a scheduler. `moreControllers` has names such as "endpointslice", and `moreFlags`
 * is for the API server, such as { "event-ttl": "1m" }. Each program's log is in `folder`.
 */
export async function startControlPlane(options = {}) {
  const { address = "127.0.0.1", controllers = true, watchCache = true, moreControllers = [], moreFlags } = options;
  const [port, etcdPort, peerPort] = await Promise.all([address, "127.0.0.1", "127.0.0.1"].map(freePort));
  const [url, etcdUrl] = [`https://${address}:${port}`, `http://127.0.0.1:${etcdPort}`];
  const folder = fs.mkdtempSync("/dev/shm/holdfast-control-plane-");
  const access = { url, ...(await makeCredentials(folder, [address, API_SERVICE_ADDRESS])) };
  const kubeconfig = join(folder, "kubeconfig");
  fs.writeFileSync(kubeconfig, kubeconfigOf(access), { mode: 0o600 });
  fs.writeFileSync(join(folder, "audit-policy.json"), JSON.stringify(AUDIT_POLICY));
  const api = connectApi(access);

  const daemons = {};
  const start = (name, flags) => {
    const command = [join(KUBERNETES_BIN, name), ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)];
    daemons[name] = startDaemon(command, { log: join(folder, `${name}.log`), env: ENVIRONMENT });
    return daemons[name];
  };
  const answers = (path) => () => api.get(path).catch(() => false);

  async function startApiServer() {
    const flags = { ...apiServerFlags(folder, { address, port, etcdUrl, watchCache }), ...moreFlags };
    const server = start("kube-apiserver", flags);
    await server.until("the API was ready", answers("/readyz"));
    await server.until("the default namespace was made", answers("/api/v1/namespaces/default"));
  }

  async function startControllers() {
    start("kube-scheduler", { kubeconfig, ...CLIENT_FLAGS });
    const names = [...CONTROLLERS, ...moreControllers].map((name) => `${name}-controller`);
    const flags = {
      kubeconfig,
      ...CLIENT_FLAGS,
      controllers: names.join(),
      "root-ca-file": join(folder, "server.crt"),
    };
    const manager = start("kube-controller-manager", flags);
    await manager.until("the controllers ran", answers("/api/v1/namespaces/default/serviceaccounts/default"));
  }

  async function stop() {
    api.close();
    await Promise.all(Object.values(daemons).map((daemon) => daemon.stop()));
    fs.rmSync(folder, { recursive: true, force: true });
  }

  try {
    const etcd = start("etcd", etcdFlags(folder, etcdUrl, `http://127.0.0.1:${peerPort}`));
    await etcd.until("etcd was ready", () =>
      fetch(`${etcdUrl}/health`).then(
        ({ ok }) => ok,
        () => false,
      ),
    );
    await startApiServer();
    if (controllers) await startControllers();
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    /** `url`, `ca` and `token`, the administrator's. */
    ...access,
    folder,
    kubeconfig,
    api,
    auditLog: () => readAuditLog(join(folder, "audit.log")),
    /** Kills it, as a crash would. */
    stopApiServer: () => daemons["kube-apiserver"].stop(),
    startApiServer,
    /** Forgets all history: without the watch cache, a watch from any version seen so far then gets a 410. */
    compact: () => compact(etcdUrl),
    stop,
  };
}
