// The commands that lead to a connected host.
import { resolve } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import type { HostView } from "../../../api/operations/all.ts";
import type { GatewayClient } from "../../../remote/client.ts";
import { invalid } from "../../../support/failures.ts";
import { printable, quoted, shellWord } from "../../../support/text.ts";
import { gatewayCommand, JSON_FLAG, requireConsent, YES_FLAG } from "../../gateway/commands.ts";
import { confirm, isAttended } from "../../questions.ts";
import { notice, printJson, printLine } from "../../report.ts";
import { GRACE_FLAG, graceIn, ONE_HOST } from "./show.ts";

async function decideOnKey(client: GatewayClient, host: HostView): Promise<HostView> {
  const { offered_key: offered } = host;
  if (!offered || !isAttended()) return host;
  notice(printable(`The host ${host.name} is new. Its ${offered.type} key has the fingerprint ${offered.fingerprint}`));
  if (!(await confirm("Is that the one that `ssh-keygen -lf` shows for its key there? Trust it?", false))) return host;
  // A jump host and the host behind it each have one.
  return decideOnKey(client, await client.call("hosts.trust", { host: host.id, fingerprint: offered.fingerprint }));
}

async function wayOut(client: GatewayClient, { name, status, identity, offered_key }: HostView): Promise<string> {
  if (offered_key) {
    const command = `holdfast host trust ${name} ${shellWord(offered_key.fingerprint)}`;
    return `If ${offered_key.fingerprint} is the fingerprint of its ${offered_key.type} key, run: ${command}`;
  }
  const again = `holdfast host connect ${name}`;
  if (identity !== "org" || status === "refused") return `To try again, run: ${again}`;
  const { public_key } = await client.call("hosts.publicKey", {});
  return `It needs this line in ~/.ssh/authorized_keys:\n${public_key.trim()}\nThen run: ${again}`;
}

/** Throws unless it is connected in the end. */
async function conclude(client: GatewayClient, tried: HostView, { json }: { json: boolean }): Promise<void> {
  const host = await decideOnKey(client, tried);
  const { name, status, platform, problem } = host;
  if (json) printJson(host);
  if (status === "connected") return json ? undefined : notice(printable(`${name} is connected (${platform})`));
  const lines = [`The host ${quoted(name)} is added, but ${status}.`, problem, await wayOut(client, host)];
  throw new HoldfastError("unavailable", lines.filter(Boolean).join("\n"));
}

export const add = gatewayCommand({
  summary: "Add a host, and connect to it",
  usage: "NAME [USER@]HOST[:PORT]",
  flags: {
    "ssh-config": { value: "FILE", help: "As a platform admin, use this file of the gateway's machine" },
    identity: {
      value: "org|gateway",
      help: "Use the org's key and known_hosts, or the gateway's user's (a platform admin's default)",
    },
    ...GRACE_FLAG,
    ...JSON_FLAG,
  },
  operands: [2, 2],
  async run(client, { flags, operands: [name = "", destination = ""] }) {
    const { identity, "ssh-config": file, grace = "forever" } = flags;
    if (identity !== undefined && identity !== "org" && identity !== "gateway")
      throw invalid(`--identity is "org" or "gateway", and not ${quoted(identity)}.`);
    if (name.includes("@"))
      throw invalid("Give a name for the host first, as in: holdfast host add gpu ada@gpu.example.com");
    const input = { name, destination, identity, ssh_config: file && resolve(file), grace: graceIn(grace) } as const;
    await conclude(client, await client.call("hosts.create", input), flags);
  },
});

export const connect = gatewayCommand({
  ...ONE_HOST,
  summary: "Try now to connect to a host",
  flags: JSON_FLAG,
  run: async (client, { flags, operands: [host = ""] }) =>
    conclude(client, await client.call("hosts.connect", { host }), flags),
});

export const trust = gatewayCommand({
  summary: "Accept the key that a new host offers, once you have checked its fingerprint",
  usage: "NAME FINGERPRINT",
  flags: JSON_FLAG,
  operands: [2, 2],
  run: async (client, { flags, operands: [host = "", fingerprint = ""] }) =>
    conclude(client, await client.call("hosts.trust", { host, fingerprint }), flags),
});

export const forgetKey = gatewayCommand({
  ...ONE_HOST,
  summary: "Forget a host's key, so that the one that it has now can be decided on",
  flags: { ...YES_FLAG, ...JSON_FLAG },
  async run(client, { flags, operands: [name = ""] }) {
    await requireConsent(`Another machine could then pass for ${quoted(name)}. Forget its key?`, flags);
    const host = await decideOnKey(client, await client.call("hosts.forgetKey", { host: name }));
    if (flags.json) printJson(host);
    else if (host.offered_key) notice(printable(await wayOut(client, host)));
    else notice(printable(`${host.name} is ${host.status}`));
  },
});

export const key = gatewayCommand({
  summary: "Print the org's public key, for the authorized_keys of hosts with --identity org",
  usage: "",
  flags: JSON_FLAG,
  operands: [0, 0],
  async run(client, { flags }) {
    const answer = await client.call("hosts.publicKey", {});
    return flags.json ? printJson(answer) : printLine(printable(answer.public_key.trim()));
  },
});
