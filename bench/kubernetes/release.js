// The chart on the tests' cluster, with one gateway that can be asked for its memory.
import * as fs from "node:fs";
import { join } from "node:path";
import { connect } from "holdfast";
import * as cluster from "../../test/kubernetes/cluster/client.js";
import { until } from "../../test/kubernetes/cluster/programs.js";
import { processorTime } from "../measure.js";

const CHART = join(import.meta.dirname, "../../deploy/helm/holdfast");
const [repository, tag] = cluster.OWN_IMAGE.split(":");
const VALUES = {
  image: { repository, tag },
  gateway: {
    // The node shares the processors, and no lease is to run out for that.
    poolLease: "60s",
    extraEnv: [{ name: "NODE_OPTIONS", value: "--expose-gc --require /probe/probe.cjs" }],
    extraVolumes: [{ name: "probe", configMap: { name: "probe" } }],
    extraVolumeMounts: [{ name: "probe", mountPath: "/probe" }],
  },
};

export async function installRelease() {
  const namespace = await cluster.createNamespace();
  const data = { "probe.cjs": fs.readFileSync(join(import.meta.dirname, "probe.cjs"), "utf8") };
  await cluster.create(namespace, "configmaps", { metadata: { name: "probe" }, data });
  await cluster.helm(`install holdfast ${CHART} --namespace ${namespace} --wait --values -`, VALUES);
  const url = await cluster.serviceUrl(namespace, "holdfast");
  const token = atob((await cluster.get(namespace, "secrets", "holdfast-keys")).data["admin-token"]);
  const gateways = () => cluster.list(namespace, "pods", "app.kubernetes.io/component=gateway");
  const account = `system:serviceaccount:${namespace}:holdfast-gateway`;

  return {
    connect: () => connect({ url, token }),
    /** What the gateway has asked of the API server so far, such as "create pods". */
    calls: () =>
      cluster
        .auditLog()
        .filter(({ user }) => user.username === account)
        .map(({ verb, objectRef }) => `${verb} ${objectRef?.resource ?? "versions"}`),
    processorTime: async () => processorTime(cluster.pidOf((await gateways())[0])),
    /** In bytes: { live, rss }. */
    async memory() {
      const [pod] = await gateways();
      const reports = () => cluster.logOf(pod).match(/^\{"event":"memory".*\}$/gm) ?? [];
      const before = reports().length;
      process.kill(cluster.pidOf(pod), "SIGUSR2");
      await until("the gateway told its memory", () => reports().length > before);
      return JSON.parse(reports().at(-1));
    },
    async restartGateway() {
      const [old] = await gateways();
      await cluster.remove(namespace, "pods", old.metadata.name);
      const isReady = ({ status }) => status.containerStatuses?.[0].ready;
      const isReplaced = (pods) => pods.length === 1 && pods[0].metadata.uid !== old.metadata.uid && isReady(pods[0]);
      await until("a new gateway was ready", async () => isReplaced(await gateways()));
    },
  };
}
