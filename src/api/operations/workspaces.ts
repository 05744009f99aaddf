// An org's long-lived machines.
import { z } from "zod";
import { count, duration, nothing, PAGING, pageOf, pairs, policy, role, size, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";
import { secretName } from "./orgs.ts";
import { box } from "./sandboxes.ts";

const MAX_SECRETS = 100;

const WORKSPACE = { workspace: text(64) };
const AT_WORKSPACE = "/orgs/{org}/workspaces/{workspace}";
const PORT = { ...WORKSPACE, port: z.int().min(1).max(65_535) };

const secrets = z.array(secretName).max(MAX_SECRETS).describe("Names of the org's secrets");
const driver = text(32).optional().describe('"namespace", or "vm" for a kernel of its own; in a cluster, "kubernetes"');
const changes = z.record(z.string(), z.string().nullable()).describe("Added to those it has. Null removes one");

const setup = z.object({
  state: z.enum(["pending", "running", "succeeded", "failed"]),
  time: time.describe("When it came to that state"),
  runs: count,
  exit_code: z.int().nullable(),
  message: z.string().nullable(),
  timeout: z.string(),
});

const port = z.object({
  port: count,
  added_by: z.string(),
  added_at: time,
  preview_url: z.string(),
  hostname: z.string().nullable(),
  public_url: z.string().nullable(),
});

const workspace = z.object({
  id: z.string(),
  name: z.string(),
  org: z.string(),
  status: z.enum([...box.shape.status.options, "creating", "removing"]),
  problem: z.string().nullable(),
  user: z.string(),
  image: z.string(),
  driver: z.string().describe("For its next start"),
  cpus: z.number().nullable(),
  memory: count.nullable(),
  root_size: count.nullable(),
  home_size: count.nullable(),
  home: z.object({
    path: z.string(),
    kind: z.enum(["volume", "host"]),
    volume: z.string().nullable(),
    pool: z.string().nullable(),
    folder: z.string().nullable().describe("On the host. Only platform admins are shown it"),
  }),
  env: z.record(z.string(), z.string().nullable()).describe("Only those who may use it are shown the values"),
  labels: pairs,
  secrets: words,
  policy: policy.nullable(),
  allow: words.describe("The hosts that have been allowed besides"),
  root_image: z.string().nullable().describe("What its present root was made from"),
  root_driver: z.string().nullable().describe("What its present root last started with"),
  token_role: role,
  token_id: z.string(),
  setup: setup.nullable(),
  ports: z.array(port),
  warnings: words,
  created_by: z.string(),
  created_at: time,
  updated_at: time,
  rebuilt_at: time.nullable(),
});

function action(verb: string, summary: string) {
  return operation(`POST ${AT_WORKSPACE}/${verb}`, { summary, role: "member", input: WORKSPACE, output: workspace });
}

export const WORKSPACES = {
  "workspaces.create": operation("POST /orgs/{org}/workspaces", {
    summary: "Make a workspace, and start it",
    role: "member",
    creates: true,
    input: {
      name: z.string().max(256).default("workspace"),
      user: z.string().max(256).default("dev"),
      image: text(1024).optional(),
      driver,
      cpus: z.number().optional(),
      memory: size.optional(),
      root_size: size.optional(),
      home_size: size.optional(),
      home_path: text(4096).optional().describe("For platform admins: a folder of the gateway's machine"),
      env: pairs.default({}),
      labels: pairs.default({}),
      secrets: secrets.default([]),
      policy: policy.optional(),
      token_role: role.default("member"),
      setup_script: z.string().optional(),
      setup_timeout: duration.optional(),
    },
    output: workspace,
  }),
  "workspaces.list": operation("GET /orgs/{org}/workspaces", {
    summary: "List workspaces. Commands and files take a workspace's name as they do a sandbox's",
    role: "viewer",
    tool: "list_workspaces",
    input: PAGING,
    output: pageOf(workspace).extend({ warnings: words }),
  }),
  "workspaces.get": operation(`GET ${AT_WORKSPACE}`, {
    summary: "Show a workspace",
    role: "viewer",
    input: WORKSPACE,
    output: workspace,
  }),
  "workspaces.update": operation(`PATCH ${AT_WORKSPACE}`, {
    summary: "Change a workspace. Limits and the driver wait for a start, and the image and root size for a rebuild",
    role: "member",
    input: {
      ...WORKSPACE,
      image: text(1024).optional(),
      driver,
      cpus: z.number().nullish(),
      memory: size.nullish(),
      root_size: size.nullish(),
      env: changes.optional(),
      labels: changes.optional(),
      secrets: secrets.optional(),
      policy: policy.nullish(),
      token_role: role.optional(),
      setup_script: z.string().nullish(),
      setup_timeout: duration.optional(),
    },
    output: workspace,
  }),
  "workspaces.start": { ...action("start", "Start a workspace"), repeatable: true as const },
  "workspaces.stop": { ...action("stop", "End a workspace's processes"), repeatable: true as const },
  "workspaces.rebuild": operation(`POST ${AT_WORKSPACE}/rebuild`, {
    summary: "Replace a workspace's root, and keep its home, id and token",
    role: "member",
    tool: "rebuild_workspace",
    disruptive: true,
    input: { ...WORKSPACE, image: text(1024).optional(), pull: z.enum(["missing", "always"]).default("missing") },
    output: workspace,
  }),
  "workspaces.remove": operation(`DELETE ${AT_WORKSPACE}`, {
    summary: "Delete a workspace, and its home unless that is a folder of the host",
    role: "member",
    input: WORKSPACE,
    output: nothing,
  }),
  "workspaces.rotateToken": action("rotate-token", "Replace a workspace's token, and revoke those that it made"),
  "workspaces.setup": action("setup", "Run the setup script again"),
  "workspaces.setupLog": operation(`GET ${AT_WORKSPACE}/setup`, {
    summary: "Show the setup script, its state, and the end of what its last run wrote",
    role: "member",
    input: WORKSPACE,
    output: setup.extend({ script: z.string(), log: z.string() }),
  }),
  "ports.publish": operation(`PUT ${AT_WORKSPACE}/ports/{port}`, {
    summary: "Give a port a preview for members, and perhaps a public hostname",
    role: "member",
    input: { ...PORT, hostname: text(253).optional().describe('One on the org\'s allow-list, or "auto"') },
    output: port,
  }),
  "ports.withdraw": operation(`DELETE ${AT_WORKSPACE}/ports/{port}`, {
    summary: "Withdraw a port",
    role: "member",
    input: PORT,
    output: nothing,
  }),
  "ports.open": operation(`POST ${AT_WORKSPACE}/ports/{port}/tickets`, {
    summary: "Make a link that signs a browser in to a preview: once, within a minute",
    role: "member",
    repeatable: true,
    input: PORT,
    output: z.object({ url: z.string() }),
  }),
};
