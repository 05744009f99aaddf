// Services as rules for nftables, as kube-proxy would write them.
import { API_SERVICE_ADDRESS, SERVICE_RANGE } from "../addresses.js";
import { selects } from "../policy-rules.js";

/** A port is given by its number or by its name. */
export function portNumber(port, containers) {
  if (typeof port === "number") return port;
  return containers.flatMap(({ ports = [] }) => ports).find(({ name }) => name === port)?.containerPort;
}

function isServing({ metadata, status }) {
  return !metadata.deletionTimestamp && status.conditions.some((it) => it.type === "Ready" && it.status === "True");
}

function translationsOf({ metadata, spec }, pods) {
  if (!spec.selector || spec.clusterIP === "None") return [];
  const isChosen = ({ namespace, labels }) =>
    namespace === metadata.namespace && selects({ matchLabels: spec.selector }, labels);
  const chosen = pods.filter((pod) => isChosen(pod.metadata) && isServing(pod));
  return spec.ports.flatMap(({ protocol, port, targetPort }) => {
    const match = `ip daddr ${spec.clusterIP} ${protocol.toLowerCase()} dport ${port}`;
    const targets = chosen
      .map((pod) => [pod.status.podIP, portNumber(targetPort, pod.spec.containers)])
      .filter(([, number]) => number);
    // Each rule takes its share of what those before it have left, so connections go to the Pods in turn.
    return targets.map(
      (target, index) => `${match} numgen inc mod ${targets.length - index} 0 dnat to ${target.join(":")}`,
    );
  });
}

/** A script for `nft -f`. `apiServer` is "ADDRESS:PORT". */
export function serviceRules(services, pods, apiServer) {
  const translations = services.flatMap((service) => translationsOf(service, pods));
  // A Pod that is led back to itself would not take a packet from its own address.
  const hairpins = pods
    .filter((pod) => isServing(pod) && translations.some((rule) => rule.includes(` ${pod.status.podIP}:`)))
    .map(({ status: { podIP } }) => `ip saddr ${podIP} ip daddr ${podIP} masquerade`);
  const refusal = `ip daddr ${SERVICE_RANGE} reject with tcp reset`;
  return `add table ip services
    flush table ip services
    table ip services {
      chain translate {
        ip daddr ${API_SERVICE_ADDRESS} tcp dport 443 dnat to ${apiServer}
        ${translations.join("\n")}
      }
      chain from_pods { type nat hook prerouting priority -100; jump translate; }
      chain from_node { type nat hook output priority -100; jump translate; }
      chain unserved_from_pods { type filter hook forward priority 10; ${refusal}; }
      chain unserved_from_node { type filter hook output priority 10; ${refusal}; }
      chain hairpins {
        type nat hook postrouting priority 100
        ${hairpins.join("\n")}
      }
    }
  `;
}
