// Checks on the shape of the options about the network. What they mean is worked out only if one is given.

import type { Inference, PublishedPort, Secret } from "../../api/network.ts";
import { invalid } from "../../support/failures.ts";
import * as check from "../check.ts";
import type { Reach } from "./spec.ts";

/** Their hosts come from the configuration of the tools of those names. */
export const TOOL_PRESETS: readonly string[] = ["apt", "npm", "pip"];

export const MAX_ALLOWED_HOSTS = 4096;
const MAX_SECRETS = 256;
const MAX_PROVIDERS = 32;
// The keeper's own limit for host ports.
export const MAX_PORTS = 256;

export const hosts: check.Check<string[]> = check.listOf(MAX_ALLOWED_HOSTS, check.text);

/** For a policy, or a provider's profile. */
export function policy(value: unknown, name: string): string | object {
  if (typeof value === "string" && !value.includes("\n")) return check.text(value, name);
  if (typeof value === "object" && value !== null && !(value instanceof URL)) return value;
  throw invalid(`${name} must be a file's path, or the same data as an object.`);
}

function secret(value: unknown, name: string): Secret {
  if (typeof value !== "object") throw invalid(`${name} must be an object: { name, hosts, value }.`);
  const given = check.checkOptions(value, { name: check.text, hosts, value: check.text, stable: check.flag });
  if (!given.name || !given.hosts?.length) throw invalid("A secret needs a name, and the hosts that may be sent it.");
  return { name: given.name, hosts: given.hosts, value: given.value, stable: given.stable };
}

function api(value: unknown, name: string): Required<Inference>["api"] {
  if (value === "openai" || value === "anthropic") return value;
  throw invalid(`The inference ${name} must be "openai" or "anthropic".`);
}

function inference(value: unknown): Inference {
  const { url, ...rest } = check.checkOptions(value, { url: check.text, api, model: check.text, key: check.text });
  if (!url) throw invalid("inference needs the url of a model's API.");
  return { url, ...rest };
}

function publishedPort(value: unknown, name: string): Required<PublishedPort> {
  if (typeof value !== "object") throw invalid(`${name} must be an object, such as { host: 8080, box: 80 }.`);
  const shape = { host: check.port, box: check.port, address: check.text };
  const { host, box, address = "127.0.0.1" } = check.checkOptions(value, shape);
  if (!host || !box) throw invalid("A published port needs both numbers: { host, box }.");
  return { host, box, address };
}

export const NETWORK_OPTIONS = {
  policy,
  allow: hosts,
  allowInternet: check.flag,
  presets: check.listOf(MAX_PROVIDERS, check.text),
  secrets: check.listOf(MAX_SECRETS, secret),
  providers: check.listOf(MAX_PROVIDERS, policy),
  inference,
  ports: check.listOf(MAX_PORTS, publishedPort),
  hostPorts: check.listOf(MAX_PORTS, check.port),
  hostAddress: check.text,
};

export type NetworkRequest = check.Checked<typeof NETWORK_OPTIONS>;

/** It is put into every request to that host. */
export interface AddedHeader {
  host: string;
  name: string;
  value: string;
}

export interface ReachRequest extends Reach {
  headers: AddedHeader[];
}

/** A new policy replaces all that the old one, `allow`, `allowInternet` and presets allowed. Hosts are added. */
export type NetworkChange = { policy: string | object } | { allow: string[] };

/** Like a new policy, for a gateway's own use. */
export type ReachChange = { reach: ReachRequest };

export function asksForNetwork(request: NetworkRequest & Partial<ReachChange>): boolean {
  const isGiven = (value: unknown) => (Array.isArray(value) ? value.length > 0 : !!value);
  return !!request.reach || Object.keys(NETWORK_OPTIONS).some((name) => isGiven(request[name as keyof NetworkRequest]));
}
