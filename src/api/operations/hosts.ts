// Machines that are reached over SSH: their files, and their ports.
import { z } from "zod";
import { count, duration, nothing, text, time } from "./fields.ts";
import { operation } from "./operation.ts";
import { WORK } from "./work.ts";

export const LOCAL_HOST = "local";

const HOST = { host: text(64).describe("Its name or id") };
const AT_HOST = "/orgs/{org}/hosts/{host}";
const port = z.int().min(1).max(65_535);
const PORT = { ...HOST, port };

const identity = z
  .enum(["org", "gateway"])
  .describe("Whose key and known_hosts it uses: the org's, or for platform admins alone those of the gateway's user");
const grace = duration.describe('How long its terminals outlive a lost link, or "forever"');

const forward = z.object({
  port: count,
  local_port: count.describe("On 127.0.0.1 of the gateway's machine"),
  problem: z.string().nullable().describe("Why nothing is listening there"),
});

const host = z.object({
  id: z.string(),
  name: z.string(),
  destination: z.string().nullable().describe('Null for "local"'),
  ssh_config: z.string().nullable(),
  identity,
  grace_ms: count.nullable().describe("Null for ever"),
  status: z
    .enum(["connecting", "connected", "disconnected", "untrusted", "refused"])
    .describe('"untrusted" awaits a decision on its key, and "refused" has a key that has changed'),
  since: time.describe("When it came to that status"),
  problem: z.string().nullable(),
  offered_key: z.object({ type: z.string(), fingerprint: z.string() }).nullable().describe("While it is untrusted"),
  platform: z.string().nullable().describe('Such as "Linux x86_64", once it has been reached'),
  home: z.string().nullable().describe("Likewise"),
  forwards: z.array(forward),
  created_by: z.string(),
  created_at: time,
});

function onHost<Shape extends { sandbox: z.ZodType }>({ shape }: { shape: Shape }) {
  const { sandbox: _, path, ...rest } = shape as Shape & { path: z.ZodString };
  return { ...HOST, path: path.describe("A relative path starts at the home folder"), ...rest };
}

export const HOSTS = {
  "hosts.create": operation("POST /orgs/{org}/hosts", {
    summary: "Add an SSH host, and show it once the first try to connect is over",
    role: "member",
    creates: true,
    input: {
      name: z
        .string()
        .regex(/^[A-Za-z0-9][\w.-]{0,62}$/, 'must be up to 63 letters, digits and "_.-", such as "gpu-1"'),
      destination: text(512).describe("[USER@]HOST[:PORT], or a name from the SSH config"),
      ssh_config: text(4096).optional().describe("For platform admins: a file of the gateway's machine"),
      identity: identity.optional().describe('Default: "gateway" for a platform admin in their own org, or else "org"'),
      grace: grace.default("forever"),
    },
    output: host,
  }),
  "hosts.list": operation("GET /orgs/{org}/hosts", {
    summary: "List the hosts that you may see",
    role: "viewer",
    input: {},
    output: z.object({ items: z.array(host) }),
  }),
  "hosts.get": operation(`GET ${AT_HOST}`, { summary: "Show a host", role: "viewer", input: HOST, output: host }),
  "hosts.update": operation(`PATCH ${AT_HOST}`, {
    summary: "Change a host's grace period",
    role: "member",
    repeatable: true,
    input: { ...HOST, grace },
    output: host,
  }),
  "hosts.connect": operation(`POST ${AT_HOST}/connect`, {
    summary: "Try now to connect, unless it is connected, and show it once that is over",
    role: "member",
    repeatable: true,
    input: HOST,
    output: host,
  }),
  "hosts.trust": operation(`POST ${AT_HOST}/trust`, {
    summary: "Accept the key that a new host offers, and connect",
    role: "member",
    input: { ...HOST, fingerprint: text(128).describe("That of `offered_key`, once you have checked it") },
    output: host,
  }),
  "hosts.forgetKey": operation(`DELETE ${AT_HOST}/key`, {
    summary: "Take a changed key out of the org's known_hosts, so that the new one can be decided on",
    role: "admin",
    input: HOST,
    output: host,
  }),
  "hosts.remove": operation(`DELETE ${AT_HOST}`, {
    summary: "Remove a host. Its files and worktrees stay on it",
    role: "member",
    input: { ...HOST, force: z.boolean().default(false).describe("Even if terminals may be running, which it ends") },
    output: nothing,
  }),
  "hosts.publicKey": operation("GET /orgs/{org}/ssh-key", {
    summary: "Show the org's public key, for its hosts' authorized_keys",
    role: "member",
    input: {},
    output: z.object({ public_key: z.string() }),
  }),
  "hosts.ports": operation(`GET ${AT_HOST}/ports`, {
    summary: "List the TCP ports that programs on a host listen on",
    role: "member",
    input: HOST,
    output: z.object({ items: z.array(z.object({ port: count })) }),
  }),
  "hosts.forward": operation(`PUT ${AT_HOST}/forwards/{port}`, {
    summary: "Forward a port of the gateway's loopback to one of the host's, from now on",
    role: "platform",
    input: { ...PORT, local_port: port.optional().describe("Default: the same if that is free, or else any") },
    output: forward,
  }),
  "hosts.unforward": operation(`DELETE ${AT_HOST}/forwards/{port}`, {
    summary: "End a forward",
    role: "platform",
    input: PORT,
    output: nothing,
  }),
  "hosts.dial": operation(`GET ${AT_HOST}/ports/{port}/connection`, {
    summary: "Connect to a port of the host's loopback. The WebSocket's binary messages are the bytes",
    role: "member",
    stream: "socket",
    input: PORT,
    output: nothing,
  }),
  "hosts.listFiles": operation(`GET ${AT_HOST}/files`, {
    summary: "List a folder of a host, by name",
    role: "member",
    input: onHost(WORK["files.list"].input),
    output: WORK["files.list"].output,
  }),
  "hosts.readFile": operation(`GET ${AT_HOST}/files/text`, {
    summary: "Read a file of a host, or a part of it",
    role: "member",
    input: onHost(WORK["files.read"].input),
    output: WORK["files.read"].output,
  }),
  "hosts.download": operation(`GET ${AT_HOST}/files/content`, {
    summary: "Read a file of any size from a host",
    role: "member",
    stream: "response",
    input: onHost(WORK["files.download"].input),
    output: nothing,
  }),
  "hosts.upload": operation(`PUT ${AT_HOST}/files/content`, {
    summary: "Write a file of any size to a host",
    role: "member",
    stream: "request",
    input: onHost(WORK["files.upload"].input),
    output: nothing,
  }),
};
