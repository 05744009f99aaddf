// The life of sandboxes.
import { z } from "zod";
import { count, duration, limits, nothing, PAGING, pageOf, pairs, policy, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";

export const SANDBOX = { sandbox: text(160).describe("Its name or id, or a workspace's name") };
export const AT_SANDBOX = "/orgs/{org}/sandboxes/{sandbox}";

const lease = z
  .string()
  .regex(/^[\w-]{16,64}$/)
  .describe("Ties the boot to a client, which chooses this and keeps renewing it");
const BOOT = { ...SANDBOX, lease: lease.optional(), detach: z.boolean().optional() };
const grace = { grace_ms: count.max(24 * 3600 * 1000).default(10_000) };
const onIdle = z.enum(["remove", "stop"]);
const generation = z.object({ generation: count, lease_ms: count.nullable().describe("Null if it is on no lease") });
const limit = z.number().nullable();

export const box = z.object({
  id: z.string(),
  name: z.string(),
  status: z.enum(["created", "running", "paused", "stopped", "unknown"]),
  reason: z.enum(["exited", "stopped", "killed", "oom", "lost", "boot_failed"]).nullable(),
  exit_code: z.int().nullable(),
  signal: z.string().nullable(),
  timed_out: z.boolean(),
  problem: z.string().nullable(),
  pid: count.nullable(),
  generation: count,
  image: z.string(),
  image_digest: z.string().nullable(),
  driver: z.string(),
  cmd: words,
  is_job: z.boolean(),
  tty: z.boolean(),
  user: z.string(),
  cwd: z.string(),
  mounts: z.array(z.object({ volume: z.string(), target: z.string(), mode: z.enum(["rw", "ro"]) })),
  limits: z.object({ memory: limit, cpus: limit, pids: limit, disk: limit }),
  labels: pairs,
  network: z
    .object({
      revision: count,
      policy: policy.nullable(),
      allow: words,
      allow_internet: z.boolean(),
      providers: words,
      secrets: z.array(z.object({ name: z.string(), hosts: words })),
      inference: z.record(z.string(), z.unknown()).nullable(),
    })
    .nullable(),
  detach: z.boolean(),
  auto_remove: z.boolean(),
  created_at: time,
  started_at: time.nullable(),
  finished_at: time.nullable(),
  terms: z
    .object({ creator: z.string(), shared: z.boolean(), expires_at: time, idle_ms: count.nullable(), on_idle: onIdle })
    .nullable()
    .describe("Null for a workspace"),
  idled: z.tuple([count, count]).nullable().describe("The last run of generations that were stopped for being idle"),
  route: z
    .object({ id: z.string(), term: count, supervisor: z.string().nullable() })
    .optional()
    .describe("While it runs behind a gateway that has a pool"),
});

const warnings = { warnings: words };
const label = { name: text(128).optional(), env: pairs.optional(), labels: pairs.optional() };
const life = { detach: z.boolean().optional(), auto_remove: z.boolean().optional(), lease: lease.optional() };

export const SANDBOXES = {
  "sandboxes.create": operation("POST /orgs/{org}/sandboxes", {
    summary: "Make a sandbox: an isolated Linux machine, with no network unless it is given one",
    role: "member",
    creates: true,
    tool: "create_sandbox",
    input: {
      ...label,
      image: text(1024).optional().describe('Such as "python:3.12". "system" needs no download'),
      pull: z.enum(["missing", "always", "never"]).optional(),
      driver: text(32).optional(),
      cmd: words.optional().describe("A main command. The sandbox stops when that exits"),
      entrypoint: words.optional(),
      tty: z.union([z.boolean(), z.strictObject({ cols: count, rows: count })]).optional(),
      stdin: z.boolean().optional(),
      user: text(256).optional(),
      cwd: text(4096).optional(),
      mounts: z
        .array(z.strictObject({ volume: text(128), target: text(4096), mode: z.enum(["rw", "ro"]).optional() }))
        .optional(),
      inline_files: pairs.optional(),
      limits: limits.optional(),
      timeout_ms: count.optional(),
      policy: policy.optional(),
      allow: words.optional().describe("HOST[:PORT] that any program may reach"),
      allow_internet: z.boolean().optional(),
      presets: words.optional(),
      secrets: z
        .array(z.strictObject({ name: z.string(), hosts: words, value: z.string(), stable: z.boolean().optional() }))
        .optional(),
      providers: z.array(z.union([z.string().regex(/^[a-z0-9-]+$/), policy])).optional(),
      inference: z
        .strictObject({ url: z.string(), api: z.string(), model: z.string(), key: z.string() })
        .partial()
        .optional(),
      expiry: duration.optional(),
      idle: duration.optional(),
      on_idle: onIdle.optional(),
      shared: z.boolean().optional(),
      ...life,
      start: z.boolean().default(true),
    },
    output: box.extend({ ...warnings, lease_ms: generation.shape.lease_ms }),
  }),
  "sandboxes.list": operation("GET /orgs/{org}/sandboxes", {
    summary: "List the sandboxes that you may see, oldest first",
    role: "viewer",
    tool: "list_sandboxes",
    input: { ...PAGING, label: z.array(text(8192)).max(32).default([]).describe("KEY=VALUE, which each must have") },
    output: pageOf(box).extend(warnings),
  }),
  "sandboxes.get": operation(`GET ${AT_SANDBOX}`, {
    summary: "Show a sandbox",
    role: "viewer",
    tool: "get_sandbox",
    input: { ...SANDBOX, ended: z.boolean().default(false).describe("Also find one that was removed as it ended") },
    output: box,
  }),
  "sandboxes.wait": operation(`GET ${AT_SANDBOX}/wait`, {
    summary: "Show a sandbox once it has stopped, or after 25 s",
    role: "viewer",
    input: SANDBOX,
    output: box,
  }),
  "sandboxes.share": operation(`PUT ${AT_SANDBOX}/shared`, {
    summary: "Let the org's other members use a sandbox, or take that back",
    role: "member",
    input: { ...SANDBOX, shared: z.boolean() },
    output: box,
  }),
  "sandboxes.extend": operation(`POST ${AT_SANDBOX}/extend`, {
    summary: "Put a sandbox's expiry off, up to 30 days from now",
    role: "member",
    tool: "extend_sandbox",
    input: { ...SANDBOX, by: duration },
    output: box,
  }),
  "sandboxes.prepare": operation(`POST ${AT_SANDBOX}/prepare`, {
    summary: "Boot a sandbox and run nothing yet, so that its first byte can be attached to",
    role: "member",
    repeatable: true,
    input: BOOT,
    output: generation,
  }),
  "sandboxes.start": operation(`POST ${AT_SANDBOX}/start`, {
    summary: "Boot a sandbox, and run its main command",
    role: "member",
    tool: "start_sandbox",
    input: { ...BOOT, generation: count.optional().describe("Do nothing if this one has run already") },
    output: generation.extend(warnings),
  }),
  "sandboxes.restart": operation(`POST ${AT_SANDBOX}/restart`, {
    summary: "Stop a sandbox, and start it again",
    role: "member",
    input: { ...BOOT, ...grace },
    output: generation,
  }),
  "sandboxes.stop": operation(`POST ${AT_SANDBOX}/stop`, {
    summary: "End a sandbox's processes, and keep its files",
    role: "member",
    repeatable: true,
    tool: "stop_sandbox",
    disruptive: true,
    input: { ...SANDBOX, ...grace },
    output: z.object({ generation: count.nullable().describe("Null if none was up") }),
  }),
  "sandboxes.kill": operation(`POST ${AT_SANDBOX}/kill`, {
    summary: "End a sandbox at once",
    role: "member",
    repeatable: true,
    input: SANDBOX,
    output: nothing,
  }),
  "sandboxes.pause": operation(`PUT ${AT_SANDBOX}/paused`, {
    summary: "Hold a sandbox's processes still, or let them go on",
    role: "member",
    input: { ...SANDBOX, paused: z.boolean() },
    output: nothing,
  }),
  "sandboxes.remove": operation(`DELETE ${AT_SANDBOX}`, {
    summary: "Delete a sandbox and its files",
    role: "member",
    tool: "remove_sandbox",
    disruptive: true,
    input: { ...SANDBOX, force: z.boolean().default(true).describe("False refuses one that is running") },
    output: nothing,
  }),
  "sandboxes.fork": operation(`POST ${AT_SANDBOX}/forks`, {
    summary: "Make sandboxes with this one's files and settings, and start none",
    role: "member",
    input: {
      ...SANDBOX,
      forks: z
        .array(z.strictObject({ ...label, cmd: words.optional(), ...life }).omit({ lease: true }))
        .min(1)
        .max(1000),
      lease: lease.optional(),
    },
    output: z.object({ items: z.array(box), lease_ms: generation.shape.lease_ms }),
  }),
  "sandboxes.setPolicy": operation(`PUT ${AT_SANDBOX}/policy`, {
    summary: "Replace a sandbox's policy",
    role: "member",
    input: { ...SANDBOX, policy },
    output: z.object(warnings),
  }),
  "sandboxes.allow": operation(`POST ${AT_SANDBOX}/allow`, {
    summary: "Let any program in a sandbox reach more hosts",
    role: "member",
    repeatable: true,
    input: { ...SANDBOX, hosts: words },
    output: z.object(warnings),
  }),
  "sandboxes.events": operation(`GET ${AT_SANDBOX}/events`, {
    summary: "Read a sandbox's network decisions, as lines of JSON",
    role: "viewer",
    stream: "response",
    input: { ...SANDBOX, follow: z.boolean().default(false) },
    output: nothing,
  }),
  "leases.renew": operation("PUT /orgs/{org}/leases/{lease}", {
    summary: "Keep the sandboxes on a lease of yours alive",
    role: "member",
    input: { lease },
    output: z.object({ lease_ms: count }),
  }),
  "leases.release": operation("DELETE /orgs/{org}/leases/{lease}", {
    summary: "Stop the sandboxes on a lease of yours, or one of them",
    role: "member",
    input: { lease, sandbox: SANDBOX.sandbox.optional() },
    output: nothing,
  }),
};
