// The stand-in node itself: what the other suites here take on trust.
import * as fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { buildImage, startRegistry } from "../support/registry.ts";
import {
  canLimitMemory,
  create,
  createNamespace,
  ENFORCEMENT_LABEL,
  execIn,
  get,
  kubectl,
  list,
  logOf,
  OWN_IMAGE,
  pidOf,
  remove,
  removeNamespace,
  serviceUrl,
} from "./cluster/client.js";

async function freshNamespace() {
  const namespace = await createNamespace();
  onTestFinished(() => removeNamespace(namespace));
  return namespace;
}

const shell = (script, more) => ({ name: "main", image: OWN_IMAGE, command: ["sh", "-c", script], ...more });
const stateOf = (pod) => pod.status.containerStatuses?.[0].state ?? {};

/** Resolves to the Pod, once its container's state matches. */
async function runPod(namespace, container, state, more) {
  const spec = { restartPolicy: "Never", containers: [container], ...more };
  const { name } = (await create(namespace, "pods", { metadata: { generateName: "pod-" }, spec })).metadata;
  await expect.poll(async () => stateOf(await get(namespace, "pods", name))).toMatchObject(state);
  return get(namespace, "pods", name);
}

test("a Service leads to a Deployment's Pods, as far as the policies allow", async () => {
  const namespace = await freshNamespace();
  const labels = { app: "web" };
  const server = shell("hostname > /tmp/index.html; exec busybox httpd -f -p 8080 -h /tmp", {
    ports: [{ name: "http", containerPort: 8080 }],
    readinessProbe: { httpGet: { port: "http" } },
  });
  const template = { metadata: { labels }, spec: { containers: [server] } };
  const metadata = { name: "web" };
  await create(namespace, "services", {
    metadata,
    spec: { selector: labels, ports: [{ port: 80, targetPort: "http" }] },
  });
  const url = await serviceUrl(namespace, "web");
  await expect(fetch(url)).rejects.toMatchObject({ cause: { code: "ECONNREFUSED" } });

  await create(namespace, "deployments", {
    metadata,
    spec: { replicas: 2, selector: { matchLabels: labels }, template },
  });
  await expect.poll(async () => (await get(namespace, "deployments", "web")).status.readyReplicas).toBe(2);
  const ask = async () => (await (await fetch(url)).text()).trim();
  const names = (await list(namespace, "pods", "app=web")).map((pod) => pod.metadata.name);
  // The node writes its rules some time after a Pod is ready.
  await expect.poll(async () => [await ask(), await ask()].sort()).toEqual(names);

  const client = await runPod(namespace, shell("exec sleep 600"), { running: {} });
  const curl = async () => (await execIn(client, "main", ["curl", "-m0.3", `http://web.${namespace}.svc`])).status;
  const TIMED_OUT = 28;
  await expect.poll(curl).toBe(0);
  await create(namespace, "networkpolicies", { metadata, spec: { podSelector: { matchLabels: labels } } });
  await expect.poll(curl).toBe(TIMED_OUT);
  expect(names).toContain(await ask());
  await kubectl(`label namespace ${namespace} ${ENFORCEMENT_LABEL}=egress-only`);
  await expect.poll(curl).toBe(0);

  const allowOut = (name, egress) =>
    create(namespace, "networkpolicies", { metadata: { name }, spec: { policyTypes: ["Egress"], egress } });
  await allowOut("another-port", [
    { ports: [{ port: 80 }] },
    { to: [{ ipBlock: { cidr: "0.0.0.0/0", except: ["10.0.0.0/8"] } }] },
  ]);
  await expect.poll(curl).toBe(TIMED_OUT);
  await allowOut("to-web", [{ to: [{ podSelector: { matchLabels: labels } }], ports: [{ port: "http" }] }]);
  await expect.poll(curl).toBe(0);
});

test("a container is confined as its Pod says, and is told to stop before its Pod goes", async () => {
  const namespace = await freshNamespace();
  const script = "trap 'echo stopped; exit' TERM; touch /tmp/x /usr/x; unshare -U true; echo waiting; sleep 600 & wait";
  const securityContext = {
    readOnlyRootFilesystem: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const pod = await runPod(namespace, shell(script, { securityContext }), { running: {} });
  await expect.poll(() => logOf(pod)).toMatch(/(.*Read-only file system\n){2}.*Operation not permitted\nwaiting\n/);
  const status = fs.readFileSync(`/proc/${pidOf(pod)}/status`, "utf8");
  expect(status).toMatch(/Uid:\t65532.*NSpid:\t\d+\t1\n.*CapBnd:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2/s);

  await remove(namespace, "pods", pod.metadata.name);
  await expect.poll(() => get(namespace, "pods", pod.metadata.name)).toBeUndefined();
  expect(logOf(pod)).toMatch(/stopped\n$/);
});

test.skipIf(!canLimitMemory())("a container in which anything passes the memory limit is OOMKilled whole", async () => {
  const hog = "dd if=/dev/zero of=/dev/null bs=128M count=1; sleep 600";
  const container = shell(hog, { resources: { limits: { memory: "32Mi" } } });
  const pod = await runPod(await freshNamespace(), container, { terminated: {} });
  expect(stateOf(pod).terminated).toMatchObject({ reason: "OOMKilled", exitCode: 137 });
});

test("an image is pulled from a registry, and one that is not there is backed off from", async () => {
  const [namespace, registry] = await Promise.all([freshNamespace(), startRegistry()]);
  const image = registry.put("app:1", buildImage({ config: { Env: ["WORD=pulled"] } }));
  const container = shell("echo $WORD > /dev/termination-log; exit 3", { image });
  const pod = await runPod(namespace, container, { terminated: {} });
  expect(stateOf(pod).terminated).toMatchObject({ exitCode: 3, message: "pulled\n" });

  const missing = { ...container, image: `${registry.host}/app:2` };
  const waiting = await runPod(namespace, missing, { waiting: { reason: "ImagePullBackOff" } });
  expect(stateOf(waiting).waiting.message).toContain("manifest unknown");
});
