// What the chart makes and refuses, and a release as it comes: on SQLite, with Sandbox resources where there are any.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { createAuthority } from "../../src/egress/tls/authority.ts";
import { tcpServer } from "../network/support/world.ts";
import { ROOT } from "../support/machine.ts";
import { failureOf, sh } from "../support/streams.ts";
import { api, create, helm, kubectl, list, logsIn, remove } from "./cluster/client.js";
import { CHART, eventually, imposeQuota, merged, openBox, sharedRelease, TEST_VALUES } from "./rig.ts";

// Someone else's file, which is not part of this project. Where it is absent, its test is not registered.
const SANDBOX_DEFINITION = join(ROOT, "../shared/reference/agent-sandbox-crd.yaml");
const NAME = "api.public.test";

const openOrg = sharedRelease(() => ({
  values: { sandboxes: { useSandboxResources: true } },
  async prepare() {
    if (!fs.existsSync(SANDBOX_DEFINITION)) return;
    await kubectl("create -f", [SANDBOX_DEFINITION]);
    await eventually(() => api.find("/apis/agents.x-k8s.io/v1beta1/sandboxes")).toBeDefined();
  },
}));
const render = (values) =>
  helm.attempt(`template team ${CHART} --kube-version 1.30.0 -f -`, merged(TEST_VALUES, values));

test.each([
  [{ image: { repository: "" } }, /Set image\.repository/],
  [{ image: { tag: 20270102 } }, /image\.tag in quotes/],
  [{ gateway: { replicas: 2 } }, /SQLite takes one gateway.*database\.secretName/],
  [{ ingress: { enabled: true } }, /Set ingress\.host/],
  [{ sandboxes: { runtimeClass: "kata" } }, /runtimeClass/],
  [{ sandboxes: { startTimeout: "soon" } }, /startTimeout/],
])("the values %j are refused", async (values, why) => {
  expect(await render(values)).toMatchObject({ status: 1, stderr: expect.stringMatching(why) });
});

test("with every option set, the API server takes all of it", async () => {
  const peers = [{ namespaceSelector: { matchLabels: { team: "edge" } } }];
  const placed = { nodeSelector: { pool: "a" }, tolerations: [{ operator: "Exists" }] };
  const { stdout } = await render({
    image: { pullSecrets: ["pull"] },
    database: { secretName: "database" },
    gateway: { ...placed, replicas: 3, registrySecret: "registries", home: { existingClaim: "home" } },
    supervisor: { ...placed, extraEnv: [{ name: "A", value: "b: c" }] },
    ingress: { enabled: true, className: "edge", host: "a.test", tlsSecretName: "tls", previewDomain: "b.test" },
    networkPolicy: { gatewayFrom: peers, metricsFrom: peers },
    sandboxes: { ...placed, runtimeClassName: "kata", volumes: { storageClassName: "fast" } },
  });
  const items = parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
  await kubectl("create --dry-run=server --validate=strict -f -", { apiVersion: "v1", kind: "List", items });

  const all = (kind) => items.filter((item) => item.kind === kind);
  expect(all("Ingress")).toMatchObject([{ spec: { tls: [{ hosts: ["a.test", "*.b.test"] }] } }]);
  expect(all("PersistentVolumeClaim")).toEqual([]);
  expect(all("Deployment")[0].spec.template.spec.containers[0].args).toContain("--public-url=https://a.test");
  for (const [index, component] of ["gateway", "supervisor"].entries()) {
    const { selector, template } = all("Deployment")[index].spec;
    const labels = { "app.kubernetes.io/name": "holdfast", "app.kubernetes.io/component": component };
    expect(selector.matchLabels).toMatchObject(labels);
    expect(all("PodDisruptionBudget")[index].spec.selector).toEqual(selector);
    expect(template.spec.topologySpreadConstraints).toMatchObject(Array(2).fill({ labelSelector: selector }));
  }
});

test("a gateway may do only what it must, and a supervisor and the job's account nothing", async () => {
  const { namespace } = (await openOrg()).release;
  const may = async (account, action, where = namespace) => {
    const [verb, resource, subresource] = action.split(/[ /]/);
    const user = `system:serviceaccount:${namespace}:holdfast-${account}`;
    const spec = { user, resourceAttributes: { namespace: where, verb, resource, subresource } };
    return (await api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
  };
  for (const action of ["create pods", "watch pods", "create secrets"]) {
    const askers = [may("gateway", action), may("gateway", action, "default"), may("supervisor", action)];
    expect(await Promise.all([...askers, may("keys", action)]), action).toEqual([true, false, false, false]);
  }
  for (const action of [
    "get secrets",
    "list secrets",
    "patch pods",
    "create pods/exec",
    "create serviceaccounts/token",
  ])
    expect(await may("gateway", action), action).toBe(false);
});

if (fs.existsSync(SANDBOX_DEFINITION))
  test("where there are Sandboxes, one makes the Pod, and a job is not run again in the next that it makes", async () => {
    const { ada, release } = await openOrg();
    const { namespace } = release;
    const options = { cmd: sh("echo ran >> /marks/runs; sleep 999"), mounts: [{ volume: "marks", target: "/marks" }] };
    const box = await openBox(ada, options);
    const [{ metadata }, [sandbox]] = [await release.podOf(box), await list(namespace, "sandboxes")];
    expect(metadata.ownerReferences).toMatchObject([{ kind: "Sandbox", uid: sandbox.metadata.uid }]);
    expect(sandbox.spec.podTemplate.metadata.annotations).toMatchObject({ "holdfast.dev/generation": "1" });
    await eventually(() => box.sh("cat /marks/runs")).toBe("ran");

    await remove(namespace, "pods", metadata.name, { gracePeriodSeconds: 0 });
    expect(await box.wait()).toMatchObject({ reason: "lost", generation: 1 });
    await eventually(async () => [await list(namespace, "sandboxes"), await release.podsOfBox(box)]).toEqual([[], []]);
    expect(String(await box.files.read("/marks/runs"))).toBe("ran\n");

    const lift = await imposeQuota(namespace, { pods: "0" });
    expect((await failureOf(openBox(ada)).finally(lift)).message).toMatch("exceeded quota");
  });

test("on SQLite, other keys are refused, and a box outlasts that and an upgrade, though stray Pods do not", async () => {
  const [{ ada, release }, { port }] = await Promise.all([openOrg(), tcpServer()]);
  const { namespace } = release;
  const box = await openBox(ada, { cmd: ["sleep", "999"], allow: [`${NAME}:${port}`] });
  const identity = async () => [(await release.podOf(box)).metadata.uid, await box.sh("pgrep -x sleep")];
  const [before, say, keys] = [await identity(), await box.converse(NAME, port), await release.keys()];

  const putKeys = (data) => api.patch(`/api/v1/namespaces/${namespace}/secrets/holdfast-keys`, { data });
  const other = createAuthority("other");
  await putKeys({ "ca.crt": btoa(other.certificate), "ca.jwk": btoa(other.key) });
  await remove(namespace, "pods", (await release.podsOf("gateway"))[0].metadata.name);
  await eventually(() => Object.values(logsIn(namespace)).join()).toMatch("is not the one that this database's boxes");
  await putKeys(keys);

  const { labels, annotations } = (await release.podOf(box)).metadata;
  const spec = { nodeSelector: { nowhere: "true" }, containers: [{ name: "box", image: "any" }] };
  for (const role of ["workload", "helper"]) {
    const metadata = { name: role, labels: { ...labels, "holdfast.dev/role": role }, annotations };
    await create(namespace, "pods", { metadata, spec });
  }
  await release.upgrade({ sandboxes: { startTimeout: "1s" } });
  expect(await say("still open")).toBe("still open");
  await eventually(() => release.podsOfBox(box)).toHaveLength(1);
  expect([await identity(), await box.info()]).toMatchObject([before, { status: "running", generation: 1 }]);
});
