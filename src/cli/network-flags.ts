// The flags that say what a box may reach, and the options that they stand for.

import type { Inference, NetworkOptions, PublishedPort, Secret } from "../api/network.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { unbracketed } from "../support/urls.ts";
import type { Values } from "./command.ts";

export const NETWORK_FLAGS = {
  policy: { value: "FILE", repeats: true, help: "Hold the box to this policy" },
  allow: { value: "HOST[:PORT]", repeats: true, help: "Let any program reach this host, on 80 and 443 unless told" },
  "allow-internet": { help: "Let any program reach any public address" },
  preset: { value: "NAME", repeats: true, help: "Allow the hosts of npm, pip, apt, github or a model's API" },
  secret: {
    value: "NAME@HOST[,HOST]",
    repeats: true,
    help: "Give the box a placeholder for your variable, which only those hosts get the value of",
  },
  provider: { value: "NAME|FILE", repeats: true, help: "Add a provider's secrets and hosts" },
  publish: {
    short: "p",
    value: "[IP:]HOST_PORT:BOX_PORT",
    repeats: true,
    help: "Lead a port of the host to one of the box",
  },
  "host-port": { value: "PORT", repeats: true, help: "Make this port of the box's localhost the host's" },
  inference: { value: "URL", help: "Lead https://inference.local to this model API" },
  "inference-api": { value: "openai|anthropic", help: "Which kind of API that is (default: openai)" },
  "inference-model": { value: "MODEL", help: "Use this model, whatever the box asks for" },
  "inference-key": { value: "NAME", help: "Your variable that holds its key" },
} as const;

export function commaSeparated(texts: readonly string[]): string[] {
  return texts.flatMap((text) => text.split(",")).map((text) => text.trim());
}

export function parsePort(text: string, what: string, least = 1): number {
  if (/^\d{1,5}$/.test(text) && Number(text) >= least && Number(text) <= 65535) return Number(text);
  throw invalid(`${what} takes ports from ${least} to 65535, and ${quoted(text)} is not one.`);
}

/** `[IP:]HOST_PORT:BOX_PORT`, or one number for both. */
export function parsePublished(text: string, what: string, leastHostPort = 1): Required<PublishedPort> {
  const [, address = "127.0.0.1", host, box] = /^(?:(?:(.+):)?([^:]+):)?([^:]+?)(?:\/tcp)?$/.exec(text.trim()) ?? [];
  if (!box) throw invalid(`${what} takes [IP:]HOST_PORT:BOX_PORT, such as 8080:80, and ${quoted(text)} is not that.`);
  return {
    address: address === "localhost" ? "127.0.0.1" : unbracketed(address),
    host: parsePort(host ?? box, what, leastHostPort),
    box: parsePort(box, what),
  };
}

// An error shows none of the text, since someone who expected NAME=VALUE has put the value in it.
function parseSecret(text: string): Secret {
  const [, name, hosts] = /^\s*(\w+)@(.+)$/.exec(text) ?? [];
  if (name && hosts) return { name, hosts: commaSeparated([hosts]) };
  throw invalid("--secret takes NAME@HOST[,HOST], such as GITHUB_TOKEN@api.github.com. The value comes from $NAME.");
}

function inference(flags: Values<typeof NETWORK_FLAGS>): Inference | undefined {
  const { inference: url, "inference-api": api, "inference-model": model, "inference-key": variable } = flags;
  if (url === undefined && (api ?? model ?? variable) !== undefined)
    throw invalid("Give the API's URL with --inference.");
  const key = variable !== undefined && Object.hasOwn(process.env, variable) ? process.env[variable] : undefined;
  if (variable !== undefined && !key) {
    throw invalid("--inference-key takes the name of a variable that holds the key, and that one is not set.");
  }
  return url === undefined ? undefined : { url, api: api as Inference["api"], model, key };
}

type Reach = "policy" | "allow" | "allow-internet" | "preset" | "secret" | "host-port";

/** Those that the headless agent has too. */
export function reachOptions(flags: Pick<Values<typeof NETWORK_FLAGS>, Reach>): NetworkOptions {
  if (flags.policy.length > 1) throw invalid("A box takes one --policy. Put the entries in one file.");
  return {
    policy: flags.policy[0],
    allow: commaSeparated(flags.allow),
    allowInternet: flags["allow-internet"] || undefined,
    presets: commaSeparated(flags.preset),
    secrets: flags.secret.map(parseSecret),
    hostPorts: commaSeparated(flags["host-port"]).map((text) => parsePort(text, "--host-port")),
  };
}

export function networkOptions(flags: Values<typeof NETWORK_FLAGS>): NetworkOptions {
  return {
    ...reachOptions(flags),
    providers: flags.provider,
    inference: inference(flags),
    ports: flags.publish.map((text) => parsePublished(text, "-p")),
  };
}
