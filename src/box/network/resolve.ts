// Turns the options about the network, and later changes to them, into what a box's record keeps.

import { isIP } from "node:net";
import { HoldfastError } from "../../api/errors.ts";
import type { Inference, PublishedPort } from "../../api/network.ts";
import { proxySettings } from "../../egress/upstream/proxy.ts";
import { parsePlace, placeText } from "../../policy/read/place.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { unbracketed } from "../../support/urls.ts";
import { type BoxSpec, type CreateRequest, changeableSources } from "../spec.ts";
import { sourcesOf } from "./charter.ts";
import { compose, type Draft } from "./compose.ts";
import type { NetworkChange, ReachChange } from "./options.ts";
import { withReach } from "./reach.ts";
import { fixedPartChanged, policyAccount, sandboxAccount } from "./restrictions.ts";
import { unseal } from "./sealed.ts";
import { checkedValue, refuseLeaks, shortValueWarnings, takeSecrets } from "./secrets.ts";
import { type LoadedPolicy, loadPolicy, loadProvider } from "./sources.ts";
import { type NetworkSpec, placeholdersIn } from "./spec.ts";
import { extraCaFiles } from "./trust.ts";

function distinct<T>(items: readonly T[]): T[] {
  return [...new Set(items)];
}

function allowed(texts: readonly string[]): string[] {
  return distinct(
    texts.map((text) => parsePlace(text, "The list of allowed hosts")).map(({ host, port }) => placeText(host, port)),
  );
}

function address(text: string, what: string): string {
  const bare = unbracketed(text.trim());
  if (isIP(bare)) return bare;
  throw invalid(`${what} must be an IP address, such as 127.0.0.1, and ${quoted(text)} is not one.`);
}

function published(ports: readonly Required<PublishedPort>[]): Required<PublishedPort>[] {
  const checked = ports.map((port) => ({ ...port, address: address(port.address, "A published port's address") }));
  const twice = checked.find((port, at) =>
    checked.slice(0, at).some((other) => other.host === port.host && other.address === port.address),
  );
  if (twice) throw invalid(`The host's port ${twice.host} is published twice. Leave one out.`);
  return checked;
}

function route({ url, api, model }: Inference): NetworkSpec["inference"] {
  const parsed = URL.canParse(url) ? new URL(url) : null;
  if (parsed && /^https?:$/.test(parsed.protocol) && !(parsed.username || parsed.password || parsed.search)) {
    return { url: parsed.href, api, model };
  }
  throw invalid("The inference url must start with http:// or https://, and hold no key: give that on its own.");
}

/** It allows nothing, and has this process's way to the internet. */
function blankDraft(hostAddress = process.env.HOLDFAST_HOST_ADDRESS): Draft {
  const network: NetworkSpec = {
    revision: 1,
    policy: null,
    allow: [],
    allowInternet: false,
    providers: {},
    secrets: [],
    inference: null,
    ports: [],
    hostPorts: [],
    hostAddress: hostAddress ? address(hostAddress, "The host's address") : null,
    extraCaFiles: extraCaFiles(),
    certificate: null,
    sealed: null,
    env: {},
    programs: [],
    sourceWarnings: [],
    warnings: [],
  };
  const confidences = { values: {}, authorityKey: null, inferenceKey: null, proxy: proxySettings(process.env) };
  return { network, confidences, sources: { policy: null, providers: [] } };
}

function withPolicy(draft: Draft, { policy, document, warnings }: LoadedPolicy): Draft {
  const nothingElse = { allow: [], allowInternet: false, reach: undefined };
  const network = { ...draft.network, ...nothingElse, policy: document, sourceWarnings: warnings };
  return { ...draft, network, sources: { ...draft.sources, policy } };
}

export async function withNetwork(home: string, plain: BoxSpec, request: CreateRequest): Promise<BoxSpec> {
  const blank = blankDraft(request.hostAddress);
  const { network, sources, confidences } = request.policy ? withPolicy(blank, loadPolicy(request.policy)) : blank;
  const presets = await Promise.all(
    distinct(request.presets ?? []).map(async (name) =>
      (await import("./presets.ts")).resolvePreset(name, { home, untrusted: changeableSources(plain) }),
    ),
  );
  const profiles = distinct(request.providers ?? []).map((wanted) => loadProvider(plain.hosted ? null : home, wanted));
  sources.providers = profiles.map(({ provider }) => provider);
  const secrets = takeSecrets(request.secrets ?? [], sources.providers, plain.env, plain.hosted ? {} : process.env);

  Object.assign(network, {
    // With no file to say what is allowed, a secret would be of no use without its hosts.
    allow: allowed([
      ...(request.allow ?? []),
      ...presets.flatMap(({ places }) => places),
      ...(request.policy ? [] : secrets.flatMap(({ stored }) => stored.hosts)),
    ]),
    allowInternet: request.allowInternet ?? false,
    providers: Object.fromEntries(profiles.map(({ provider, document }) => [provider.id, document])),
    secrets: secrets.map(({ stored }) => stored),
    inference: request.inference ? route(request.inference) : null,
    ports: published(request.ports ?? []),
    hostPorts: distinct([request, ...presets].flatMap(({ hostPorts = [] }) => hostPorts)),
    env: Object.assign({}, ...presets.map(({ env }) => env)),
    sourceWarnings: [
      ...network.sourceWarnings,
      ...[...presets, ...profiles].flatMap(({ warnings }) => warnings),
      ...shortValueWarnings(secrets),
    ],
  } satisfies Partial<NetworkSpec>);
  confidences.values = Object.fromEntries(secrets.map(({ stored, value }) => [stored.placeholder, value]));
  if (request.inference?.key) confidences.inferenceKey = checkedValue(request.inference.key, "The inference key");

  const placeholders = placeholdersIn(network.secrets);
  const env = Object.entries(plain.env).filter(([name]) => !Object.hasOwn(placeholders, name));
  refuseLeaks(secrets, [
    ["The command", [...plain.entrypoint, ...plain.cmd].join("\0")],
    ["A label", JSON.stringify(plain.labels)],
    ...env.map(([name, value]): [string, string] => [`The variable ${quoted(name)}`, value]),
  ]);
  const account = sources.policy && policyAccount(sources.policy, sandboxAccount(home, plain));
  if (account && request.user !== undefined && ![account.name, String(account.uid)].includes(request.user)) {
    throw invalid("The policy's `process` section names the box's user. Leave the user out, or change the policy.");
  }
  const user = account ?? plain.user;
  const spec = {
    ...plain,
    env: Object.fromEntries(env),
    user,
    cwd: request.cwd ?? (plain.image ? plain.cwd : user.home),
  };
  const draft = { network, sources, confidences };
  return compose(home, spec, request.reach ? withReach(draft, request.reach) : draft);
}

function nextDraft(home: string, { network }: BoxSpec): Draft {
  if (!network) return blankDraft();
  const next = { ...network, revision: network.revision + 1 };
  return { network: next, sources: sourcesOf(network), confidences: unseal(home, network.sealed) };
}

/** What its policy says of files and users stays. */
function lessEntries(draft: Draft): Draft {
  const { network_policies: _, ...rest } = draft.network.policy ?? {};
  return draft.network.policy ? withPolicy(draft, loadPolicy(rest)) : draft;
}

/** Reads the change once, and returns what makes it to a box, as often as that has to be tried. */
export function planChange(
  home: string,
  change: NetworkChange | ReachChange,
): (spec: BoxSpec, isUp: boolean) => BoxSpec {
  if ("reach" in change)
    return (spec) => compose(home, spec, withReach(lessEntries(nextDraft(home, spec)), change.reach));
  if ("allow" in change) {
    return (spec) => {
      const draft = nextDraft(home, spec);
      draft.network.allow = allowed([...draft.network.allow, ...change.allow]);
      return compose(home, spec, draft);
    };
  }
  const loaded = loadPolicy(change.policy);
  return (spec, isUp) => {
    const draft = nextDraft(home, spec);
    const fixed = isUp && fixedPartChanged(draft.sources.policy, loaded.policy);
    if (fixed) {
      throw new HoldfastError(
        "running",
        `The new policy changes ${fixed}, which is fixed while the box runs. Keep that as it is, or stop the box first.`,
      );
    }
    const user = policyAccount(loaded.policy, sandboxAccount(home, spec)) ?? spec.user;
    return compose(home, { ...spec, user }, withPolicy(draft, loaded));
  };
}
