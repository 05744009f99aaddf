// What a box's record keeps of its policy, its secrets and its ports. docs/storage.md has the format.
import type { Inference, NetworkInfo, PublishedPort } from "../../api/network.ts";
import type { PolicyDocument } from "../../api/policy.ts";

export interface StoredSecret {
  /** The variables that hold the placeholder. */
  names: string[];
  placeholder: string;
  /** `HOST[:PORT]`. A provider's secret has none: it goes by the provider's endpoints. */
  hosts: string[];
  provider: string | null;
  /** For one that has no placeholder in the box, and is added to requests as this header. */
  header?: string;
}

/** What any program may reach, on any port. */
export interface Reach {
  /** Names, patterns, addresses and ranges. They hold whatever `internetExcept` says. */
  hosts: string[];
  /** Every public address too, but for these ranges. Null for none. */
  internetExcept: string[] | null;
}

export interface NetworkSpec {
  /** From 1. It rises with every change. */
  revision: number;
  policy: PolicyDocument | null;
  /** `HOST[:PORT]`, with those of presets. */
  allow: string[];
  allowInternet: boolean;
  reach?: Reach | undefined;
  /** Each profile as it was written, by its id. */
  providers: Record<string, unknown>;
  secrets: StoredSecret[];
  inference: Omit<Inference, "key"> | null;
  ports: Required<PublishedPort>[];
  hostPorts: number[];
  /** Null for the host's loopback. */
  hostAddress: string | null;
  /** Files of the host, with authorities that it trusts. */
  extraCaFiles: string[];
  /** The box's own authority, in PEM. Null until something is to be inspected. */
  certificate: string | null;
  /** The secrets' values, the keys, and the host's proxy settings, encrypted. Null if there are none. */
  sealed: string | null;
  /** What points the box's tools to its authority and to mirrors. */
  env: Record<string, string>;
  /** The listed programs that are no globs, so that the keeper can follow their links. */
  programs: string[];
  /** Of the policy, the profiles and the presets, as they were read. */
  sourceWarnings: string[];
  /** Those, and what follows from putting it all together. They are given at every start. */
  warnings: string[];
}

export interface GrantedPath {
  path: string;
  access: "read" | "write";
  /** A folder is made for the box's user, if nothing is there. */
  make: boolean;
  /** The policy does not list it, so it may be missing. */
  optional: boolean;
}

/** The part of a policy that the kernel enforces, and that is fixed for a generation. */
export interface Restrictions {
  /** With none, every path can be reached. */
  paths: GrantedPath[];
  /** Whether a path or a kernel that falls short stops the boot. */
  required: boolean;
  /** The policy names the user, so nothing runs as another. */
  fixedUser: boolean;
  /** Those of the image's PATH that can be reached. */
  searchPath: string[];
}

export function placeholdersIn(secrets: readonly StoredSecret[]): Record<string, string> {
  return Object.fromEntries(secrets.flatMap(({ names, placeholder }) => names.map((name) => [name, placeholder])));
}

export function describeNetwork(network: NetworkSpec): NetworkInfo {
  const { revision, policy, reach, inference, ports, hostPorts } = network;
  const allow = [...network.allow, ...(reach?.hosts ?? [])];
  const allowInternet = network.allowInternet || !!reach?.internetExcept;
  const secrets = network.secrets.flatMap(({ names, hosts }) => names.map((name) => ({ name, hosts })));
  const providers = Object.keys(network.providers);
  return structuredClone({ revision, policy, allow, allowInternet, providers, secrets, inference, ports, hostPorts });
}
