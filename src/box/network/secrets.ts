// Takes secrets' values from their owner, and makes the placeholders that the box gets instead.

import { createHash, randomBytes } from "node:crypto";
import type { Secret } from "../../api/network.ts";
import { HOST_ALIAS } from "../../policy/model.ts";
import type { Provider } from "../../policy/providers/read.ts";
import { parsePlace, placeText } from "../../policy/read/place.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { StoredSecret } from "./spec.ts";

// A header's worth, with room for the other headers.
const MAX_VALUE_BYTES = 16 * 1024;
// A shorter value turns up in other text by chance.
const SHORTEST_TELLING_VALUE = 8;
const SHORTEST_MASKABLE_VALUE = 5;
const PLACEHOLDER_BYTES = 16;

export interface TakenSecret {
  stored: StoredSecret;
  value: string;
}

/** An error never shows the value. */
export function checkedValue(value: string, what: string): string {
  const trimmed = value.trim();
  if (trimmed === "") throw invalid(`${what} is empty. Give it a value.`);
  if (/\p{Cc}/u.test(trimmed) || Buffer.byteLength(trimmed) > MAX_VALUE_BYTES) {
    throw invalid(`${what} cannot go in a header: it must be one line of at most ${MAX_VALUE_BYTES / 1024} KiB.`);
  }
  return trimmed;
}

function taken(stored: Omit<StoredSecret, "placeholder">, value: string, stable = false): TakenSecret {
  const bytes = stable ? createHash("sha256").update(stored.names.join()).digest() : randomBytes(PLACEHOLDER_BYTES);
  const placeholder = `holdfast-placeholder-${bytes.toString("hex", 0, PLACEHOLDER_BYTES)}`;
  return { stored: { ...stored, placeholder }, value: checkedValue(value, `The secret ${stored.names[0]}`) };
}

type Lookup = (name: string) => string | undefined;

function fromOption({ name, hosts, value, stable }: Secret, lookUp: Lookup): TakenSecret {
  // Whoever wrote NAME=VALUE or $NAME here must not see the value in a message.
  const found = value ?? lookUp(name);
  const mayBeValue = found === undefined && (/[a-z]/.test(name) || Object.values(process.env).includes(name));
  if (!/^[A-Za-z_]\w{0,127}$/.test(name) || mayBeValue) {
    throw invalid("A secret's name must be that of an exported variable, such as API_KEY, with no $ before it.");
  }
  if (found === undefined) throw invalid(`The secret ${name} has no value. Export ${name} first.`);
  if (hosts.some((text) => /^(\w+:\/\/)?(localhost|127\.[\d.]+)(:|$)/.test(text))) {
    throw invalid(
      `The secret ${name} cannot be for the box's localhost. For this machine, give ${HOST_ALIAS}, and connect to that.`,
    );
  }
  const places = hosts.map((text) => parsePlace(text, `The secret ${name}`));
  return taken(
    { names: [name], hosts: places.map(({ host, port }) => placeText(host, port)), provider: null },
    found,
    stable,
  );
}

function fromProvider({ id, credentials }: Provider, lookUp: Lookup): TakenSecret[] {
  return credentials.flatMap(({ variables, required }) => {
    const value = variables.map(lookUp).find(Boolean);
    if (value) return [taken({ names: variables, hosts: [], provider: id }, value)];
    if (required)
      throw invalid(`The provider ${quoted(id)} needs a credential. Export ${variables.join(" or ")} first.`);
    return [];
  });
}

/** A value comes from the option, from the box's own `env` (an env file, say), or from `inherited`. */
export function takeSecrets(
  secrets: readonly Secret[],
  providers: readonly Provider[],
  env: Readonly<Record<string, string>>,
  inherited: NodeJS.ProcessEnv,
): TakenSecret[] {
  const lookUp: Lookup = (name) => [env, inherited].find((source) => Object.hasOwn(source, name))?.[name];
  const all = [
    ...secrets.map((secret) => fromOption(secret, lookUp)),
    ...providers.flatMap((provider) => fromProvider(provider, lookUp)),
  ];
  const names = all.flatMap(({ stored }) => stored.names);
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice) throw invalid(`Two secrets would both be in ${twice}. Give it once, with all of its hosts.`);
  return all;
}

export function shortValueWarnings(secrets: readonly TakenSecret[]): string[] {
  const short = secrets.filter(({ value }) => value.length < SHORTEST_MASKABLE_VALUE);
  return short.map(({ stored }) => `The secret ${stored.names[0]} is so short that masking it will garble responses.`);
}

/** Throws if a value would reach the box by another way. `texts` are by what they are called. */
export function refuseLeaks(secrets: readonly TakenSecret[], texts: readonly [what: string, text: string][]): void {
  for (const { stored, value } of secrets) {
    const leak = value.length >= SHORTEST_TELLING_VALUE && texts.find(([, text]) => text.includes(value));
    if (!leak) continue;
    const [name] = stored.names;
    throw invalid(
      `${leak[0]} holds the value of the secret ${name}. Leave it out: in the box, $${name} stands for it.`,
    );
  }
}
