// NetworkPolicies as rules for nftables, on a node that routes between its Pods. What a Pod sends to the node itself,
// or gets from it, is not forwarded, and so always passes. Only IPv4 is covered.

/** On a namespace: "ignored", "ingress-only" or "egress-only", for a network plugin that enforces no more than that. */
export const ENFORCEMENT_LABEL = "stand-in/network-policy";

const DIRECTIONS = {
  ingress: { type: "Ingress", peers: "from", own: "daddr", other: "saddr", offWhen: ["ignored", "egress-only"] },
  egress: { type: "Egress", peers: "to", own: "saddr", other: "daddr", offWhen: ["ignored", "ingress-only"] },
};

const OPERATORS = {
  In: (value, values) => values.includes(value),
  NotIn: (value, values) => !values.includes(value),
  Exists: (value) => value !== undefined,
  DoesNotExist: (value) => value === undefined,
};

export function selects({ matchLabels = {}, matchExpressions = [] }, labels = {}) {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values }) => OPERATORS[operator](labels[key], values))
  );
}

/** A list of one match, or of none if there are no Pods: nftables has no empty set. */
function matchPods(field, pods) {
  return pods.length > 0 ? [`ip ${field} { ${pods.map((pod) => pod.status.podIP).join(", ")} }`] : [];
}

function matchPort({ protocol = "TCP", port, endPort }, pods) {
  const name = protocol.toLowerCase();
  if (port === undefined) return [`meta l4proto ${name}`];
  if (typeof port === "number") return [`${name} dport ${port}${endPort ? `-${endPort}` : ""}`];
  return pods.flatMap((pod) =>
    pod.spec.containers
      .flatMap(({ ports = [] }) => ports.filter((each) => each.name === port))
      .map(({ containerPort }) => `ip daddr ${pod.status.podIP} ${name} dport ${containerPort}`),
  );
}

/** Takes arrays of the API's objects. Gives a script for `nft -f`, which replaces the rules in one step. */
export function policyRules({ policies, namespaces, pods: allPods }) {
  const pods = allPods.filter((pod) => pod.status?.podIP && !pod.spec.hostNetwork);
  const labelsOf = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));

  const podsOf = ({ namespaceSelector, podSelector = {} }, home) =>
    pods.filter(({ metadata: { namespace, labels } }) => {
      const isInScope = namespaceSelector ? selects(namespaceSelector, labelsOf.get(namespace)) : namespace === home;
      return isInScope && selects(podSelector, labels);
    });

  function matchPeer(field, peer, home) {
    if (!peer.ipBlock) return matchPods(field, podsOf(peer, home));
    const { cidr, except = [] } = peer.ipBlock;
    if (cidr.includes(":")) return [];
    return [[`ip ${field} ${cidr}`, ...except.map((range) => `ip ${field} != ${range}`)].join(" ")];
  }

  function chainOf([direction, { type, peers, own, other, offWhen }]) {
    const [allowed, dropped] = [[], []];
    for (const { metadata, spec } of policies) {
      const home = metadata.namespace;
      if (!spec.policyTypes.includes(type) || offWhen.includes(labelsOf.get(home)?.[ENFORCEMENT_LABEL])) continue;
      const [subjects] = matchPods(own, podsOf(spec, home));
      if (!subjects) continue;
      dropped.push(`${subjects} drop`);
      for (const rule of spec[direction] ?? []) {
        const others = rule[peers]?.length ? rule[peers].flatMap((peer) => matchPeer(other, peer, home)) : [""];
        const ports = rule.ports?.length ? rule.ports.flatMap((port) => matchPort(port, pods)) : [""];
        allowed.push(...others.flatMap((peer) => ports.map((port) => `${subjects} ${peer} ${port} accept`)));
      }
    }
    // A packet has to pass both chains, since `accept` ends only its own.
    const head = ["type filter hook forward priority filter", "ct state established,related accept"];
    return [`chain ${direction}_rules {`, ...head, ...allowed, ...dropped, "}"];
  }

  const chains = Object.entries(DIRECTIONS).flatMap(chainOf);
  return ["add table ip policies", "flush table ip policies", "table ip policies {", ...chains, "}", ""].join("\n");
}
