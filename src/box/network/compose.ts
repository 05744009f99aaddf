// Works out what follows from a box's policy and secrets, whether they are new or have changed.

import { HoldfastError } from "../../api/errors.ts";
import { createAuthority } from "../../egress/tls/authority.ts";
import { type Entry, isInspected } from "../../policy/model.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { BoxSpec } from "../spec.ts";
import { entriesOf, type Sources } from "./charter.ts";
import { MAX_ALLOWED_HOSTS, MAX_PORTS } from "./options.ts";
import { restrictionsOf, restrictionWarnings } from "./restrictions.ts";
import { type Confidences, seal } from "./sealed.ts";
import type { NetworkSpec } from "./spec.ts";
import { trustVariables } from "./trust.ts";
import { networkWarnings } from "./warnings.ts";

export interface Draft {
  network: NetworkSpec;
  sources: Sources;
  confidences: Confidences;
}

function checkLimits({ allow, hostPorts }: NetworkSpec): void {
  if (allow.length <= MAX_ALLOWED_HOSTS && hostPorts.length <= MAX_PORTS) return;
  throw new HoldfastError(
    "limit_exceeded",
    `A box takes ${MAX_ALLOWED_HOSTS} allowed hosts and ${MAX_PORTS} host ports. Use wildcards, or set a new policy.`,
  );
}

function checkBindings({ policy, providers }: Sources): void {
  for (const { key, endpoints } of policy?.entries ?? []) {
    for (const { credentialBinding: wanted } of endpoints) {
      if (wanted === null || providers.some(({ id }) => id === wanted)) continue;
      throw invalid(
        `The credential_binding in ${quoted(key)} names the provider ${quoted(wanted)}, which the box does not have. ` +
          "Create the box with that provider.",
      );
    }
  }
}

/** A box with a policy file gets one at once, so that what runs in it need not restart when the file is refined. */
function needsAuthority({ policy, secrets, inference }: NetworkSpec, entries: readonly Entry[]): boolean {
  return !!policy || !!inference || secrets.length > 0 || entries.some(({ endpoints }) => endpoints.some(isInspected));
}

export function compose(home: string, spec: BoxSpec, draft: Draft): BoxSpec {
  const { sources } = draft;
  const [network, confidences] = [{ ...draft.network }, { ...draft.confidences }];
  checkLimits(network);
  checkBindings(sources);
  const entries = entriesOf(network, sources);
  // An org's ceiling may come to inspect any of its boxes' connections.
  if (network.certificate === null && (spec.hosted || needsAuthority(network, entries))) {
    const { certificate, key } = createAuthority("Holdfast box");
    [network.certificate, confidences.authorityKey] = [certificate, key];
  }
  network.sealed = seal(home, confidences);
  network.env = { ...network.env, ...trustVariables(network) };
  network.programs = [...new Set(entries.flatMap(({ programs }) => programs))].filter((path) => !path.includes("*"));

  const restrictions = restrictionsOf(sources.policy, spec, entries.length > 0 || network.inference !== null);
  const composed = { ...spec, network, restrictions };
  network.warnings = [
    ...network.sourceWarnings,
    ...networkWarnings(network, sources, entries),
    ...restrictionWarnings(composed),
  ];
  return composed;
}
