// The chart, installed by helm in a namespace of its own, and the ways of speaking to it.
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { callerOf, endingsOfFile } from "../gateway/rig.ts";
import { CONNECT, converse, PYTHON } from "../network/support/world.ts";
import { ROOT } from "../support/machine.ts";
import {
  create,
  createNamespace,
  get,
  helm,
  list,
  logsIn,
  OWN_IMAGE,
  remove,
  removeNamespace,
  serviceUrl,
} from "./cluster/client.js";

export const CHART = join(ROOT, "deploy/helm/holdfast");
export const BASELINE = { "pod-security.kubernetes.io/enforce": "baseline" };

const [repository, tag] = OWN_IMAGE.split(":");
export const TEST_VALUES = {
  image: { repository, tag },
  // No lease is to run out unless a test means it to, however slow the machine is.
  gateway: { poolLease: "60s" },
  supervisor: { replicas: 1 },
  // The CRD is the whole cluster's, and one file installs it.
  sandboxes: { useSandboxResources: false },
};

export function merged(base, more) {
  const merge = ([name, value]) => [name, value?.constructor === Object ? merged(base[name] ?? {}, value) : value];
  return { ...base, ...Object.fromEntries(Object.entries(more).map(merge)) };
}

export function eventually(look) {
  return expect.poll(look, { interval: 75 });
}

export function isReady({ metadata, status }) {
  return (
    !metadata.deletionTimestamp && status.conditions?.some((each) => each.type === "Ready" && each.status === "True")
  );
}

export async function expectNothingLeft(release, box) {
  const selector = `holdfast.dev/box=${box.id}`;
  const left = () => Promise.all(["pods", "secrets"].map((kind) => list(release.sandboxNamespace, kind, selector)));
  await eventually(left).toEqual([[], []]);
}

/** Resolves to what lifts it. */
export async function imposeQuota(namespace, hard) {
  await create(namespace, "resourcequotas", { metadata: { name: "small" }, spec: { hard } });
  await eventually(async () => (await get(namespace, "resourcequotas", "small")).status.used).toBeDefined();
  return () => remove(namespace, "resourcequotas", "small");
}

/** `prepare` is given the namespace first. `labels` are that one's. */
export async function install({ values = {}, labels = BASELINE, prepare, atEnd = onTestFinished } = {}) {
  const namespace = await createNamespace(labels);
  atEnd(() => removeNamespace(namespace));
  const chosen = merged(TEST_VALUES, merged(values, (await prepare?.(namespace)) ?? {}));
  const sandboxNamespace = chosen.sandboxes.namespace ?? namespace;
  const podsOf = (component) => list(namespace, "pods", `app.kubernetes.io/component=${component}`);
  const rolledOut = async (component) => {
    const isDone = async () => {
      const { metadata, spec, status } = await get(namespace, "deployments", `holdfast-${component}`);
      const counts = [status.replicas, status.updatedReplicas, status.readyReplicas, (await podsOf(component)).length];
      return (
        status.observedGeneration === metadata.generation && counts.every((count) => (count ?? 0) === spec.replicas)
      );
    };
    await eventually(async () => (await isDone()) || logsIn(namespace)).toBe(true);
  };
  const apply = async (verb, more = {}) => {
    await helm(`${verb} holdfast ${CHART} --namespace ${namespace} --values -`, merged(chosen, more));
    await Promise.all(["gateway", "supervisor"].map(rolledOut));
  };
  await apply("install");
  const url = await serviceUrl(namespace, "holdfast");
  const keys = async () => (await get(namespace, "secrets", "holdfast-keys")).data;
  const token = atob((await keys())["admin-token"]);
  let orgs = 0;

  const release = {
    namespace,
    sandboxNamespace,
    url,
    keys,
    podsOf,
    rolledOut,
    upgrade: (more) => apply("upgrade", more),
    adminIn: (org?) => callerOf(url, token, org),
    /** Those that are not being deleted. */
    async podsOfBox({ id }) {
      const pods = await list(sandboxNamespace, "pods", `holdfast.dev/box=${id}`);
      return pods.filter(({ metadata }) => !metadata.deletionTimestamp);
    },
    async podOf(box) {
      const pods = await release.podsOfBox(box);
      expect(pods).toHaveLength(1);
      return pods[0];
    },
    /** What its gateways and supervisors have logged, with `pod`. */
    events: (...names) =>
      Object.entries(logsIn(namespace)).flatMap(([pod, text]) =>
        text
          .split("\n")
          .filter((line) => line.startsWith("{") && line.endsWith("}"))
          .map((line) => ({ pod, ...JSON.parse(line) }))
          .filter(({ event }) => (names.length > 0 ? names.includes(event) : event !== "request")),
      ),
    /** A new org, whose boxes go with the test. `ada` is a member, and `admin` the platform's. */
    async addOrg(settings = {}) {
      const name = `org-${++orgs}`;
      const since = new Date().toISOString();
      onTestFailed(() => console.error(release.events().filter(({ time }) => time >= since)));
      await (await release.adminIn()).call("orgs.create", { name });
      const admin = await release.adminIn(name);
      await admin.call("orgs.update", settings);
      onTestFinished(async () => {
        const { items } = await admin.call("sandboxes.list", {}, { patient: true });
        await Promise.allSettled(items.map(({ id }) => admin.call("sandboxes.remove", { sandbox: id, force: true })));
      });
      const { link } = await admin.call("invites.create", { name: "ada", role: "member" });
      const ada = await callerOf(url, (await admin.call("invites.accept", { code: link.split("#")[1] })).token);
      return { release, admin, ada, name };
    },
  };
  return release;
}

/** One release for a whole file. Gives what opens an org there. */
export function sharedRelease(options = (_atEnd) => ({})) {
  const atEnd = endingsOfFile();
  let installing = null;
  return async (settings?) => {
    installing ??= Promise.resolve(options(atEnd)).then((given) => install({ ...given, atEnd }));
    return (await installing).addOrg(settings);
  };
}

/** A box that is up and detached, with what the tests ask of one. */
export async function openBox(caller, options = {}) {
  const box = await (await caller.connect()).create({ detach: true, ...options });
  await box.start();
  const output = async (argv, more?) => {
    const { stdout, stderr } = await box.run(argv, more);
    return (stdout + stderr).trim();
  };
  return Object.assign(box, {
    sh: (script, more?) => output(["sh", "-c", script], more),
    python: (code, ...args) => output([PYTHON, "-c", code, ...args.map(String)]),
    /** "connected", or the name of the error. */
    connect: (host, port, more?) => output([PYTHON, "-c", CONNECT, host, `${port}`], more),
    converse: (host, port) => converse(box, host, port),
    view: () => caller.call("sandboxes.get", { sandbox: box.id }, { patient: true }),
  });
}
