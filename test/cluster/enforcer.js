// Stands in for a network plugin that enforces NetworkPolicy. Like some real ones, it learns of a Pod only from the API.
import { coalesce } from "../kubernetes/cluster/node/coalesce.js";
import { policyRules } from "../kubernetes/cluster/policy-rules.js";
import { until } from "../kubernetes/cluster/programs.js";
import { onNode } from "./node.js";

const PATHS = ["/apis/networking.k8s.io/v1/networkpolicies", "/api/v1/namespaces", "/api/v1/pods"];

/** False while the node is restarting. */
function apply(rules) {
  const unlessAway = (error) => (error.code ? false : Promise.reject(error));
  return onNode(`nft -f - <<'END'\n${rules}END`).then(() => true, unlessAway);
}

/** Resolves to what stops it. */
export async function enforcePolicies(api) {
  let [loaded, isStopped] = ["", false];
  const load = coalesce(async () => {
    const [policies, namespaces, pods] = (await followed).map((objects) => [...objects.values()]);
    const rules = policyRules({ policies, namespaces, pods });
    if (rules !== loaded && !isStopped) await until("the node had its rules", () => apply(rules));
    loaded = rules;
  });
  const followed = Promise.all(PATHS.map((path) => api.follow(path, load)));
  await load();
  return () => {
    isStopped = true;
    return load();
  };
}
