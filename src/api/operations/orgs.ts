// Orgs, their settings and their secrets.
import { z } from "zod";
import { count, duration, limits, nothing, PAGING, pageOf, policy, size, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";

const MAX_LISTED = 256;

const listed = z.array(text(512)).max(MAX_LISTED);

/** An org's admins set these. Null is the default. */
const ORG_SETTINGS = {
  image: text(1024),
  policy,
  limits,
  ceiling: policy.describe("A second policy, which every request must also pass"),
  sandbox_expiry: duration,
  sandbox_idle: duration,
  secret_refresh: duration,
};

/** Only platform admins set these. */
export const PLATFORM_SETTINGS = {
  max_workspaces: z.int().min(1, "must be from 1 to 100").max(100, "must be from 1 to 100"),
  quotas: z.strictObject({
    boxes: count.optional(),
    memory: size.optional(),
    cpus: z.number().min(0).optional(),
    disk: size.optional(),
  }),
  require_vm: z.boolean().describe("Whether each of its boxes is a virtual machine, from its next start"),
  home_kind: z.enum(["volume", "host"]),
  home_pool: text(64),
  hostnames: listed.describe("What a port may be published as: names, and patterns such as *.example.com"),
  open_ranges: listed.describe("The private addresses that its boxes and pulls may reach"),
  secret_prefixes: listed.describe("The references that its secrets may have"),
};

function resettable<Shape extends Record<string, z.ZodType>>(shape: Shape) {
  const entries = Object.entries(shape).map(([name, field]) => [name, field.nullish()]);
  return Object.fromEntries(entries) as { [Name in keyof Shape]: z.ZodOptional<z.ZodNullable<Shape[Name]>> };
}

const SETTINGS_CHANGE = resettable({ ...ORG_SETTINGS, ...PLATFORM_SETTINGS });

const amounts = { memory: count.optional(), cpus: z.number().optional(), disk: count.optional() };
const settings = z.object({
  image: z.string(),
  policy: policy.nullable(),
  limits: z.object({ ...amounts, pids: count.optional() }),
  ceiling: policy.nullable(),
  sandbox_expiry: z.string(),
  sandbox_idle: z.string(),
  secret_refresh: z.string(),
  max_workspaces: count,
  quotas: z.object({ ...amounts, boxes: count.optional() }),
  require_vm: z.boolean(),
  home_kind: PLATFORM_SETTINGS.home_kind,
  home_pool: z.string().nullable(),
  hostnames: listed,
  open_ranges: listed,
  secret_prefixes: listed,
});

const org = z.object({ name: z.string(), created_at: time, settings });

export const secretName = z.string().regex(/^[A-Za-z_]\w{0,127}$/, "must be a name such as API_KEY");
const secret = z.object({
  name: z.string(),
  hosts: z.array(z.string()),
  reference: z.string().nullable(),
  version: count,
  updated_at: time,
  updated_by: z.string(),
  problem: z.string().nullable().describe("Why its reference could not be read last time"),
});

export const ORGS = {
  "orgs.list": operation("GET /orgs", {
    summary: "List your org, or as a platform admin every one",
    role: "viewer",
    input: PAGING,
    output: pageOf(org),
  }),
  "orgs.create": operation("POST /orgs", {
    summary: "Make an org",
    role: "platform",
    input: {
      name: z
        .string()
        .regex(/^[a-z](?:[a-z0-9-]{0,28}[a-z0-9])?$/, 'must be up to 30 of a-z, 0-9 and "-", such as "acme-labs"'),
    },
    output: org,
  }),
  "orgs.get": operation("GET /orgs/{org}", {
    summary: "Show an org's settings, and how much of its quotas it uses",
    role: "viewer",
    input: {},
    output: org.extend({ usage: z.object({ boxes: count, memory: count, cpus: z.number(), disk: count }) }),
  }),
  "orgs.update": operation("PATCH /orgs/{org}", {
    summary: "Change settings. Null puts one back to its default",
    role: "admin",
    input: SETTINGS_CHANGE,
    output: org.extend({ warnings: words.optional() }),
  }),
  "orgs.remove": operation("DELETE /orgs/{org}", {
    summary: "Remove an org that has no boxes or volumes, with its members, secrets and images",
    role: "platform",
    input: {},
    output: nothing,
  }),
  "orgs.strays": operation("GET /orgs/{org}/strays", {
    summary: "List the folders of boxes that have no record. The gateway never deletes those",
    role: "platform",
    input: {},
    output: z.object({ folders: z.array(z.string()) }),
  }),
  "secrets.list": operation("GET /orgs/{org}/secrets", {
    summary: "List secrets. Their values cannot be read",
    role: "member",
    input: PAGING,
    output: pageOf(secret),
  }),
  "secrets.set": operation("PUT /orgs/{org}/secrets/{secret}", {
    summary: "Set a secret, in running workspaces too",
    role: "admin",
    input: {
      secret: secretName,
      value: z.string().min(1).optional(),
      reference: text(512).optional().describe("In place of a value: vault/item/field"),
      hosts: listed.optional().describe("With these, a workspace gets a placeholder and no file. Default: as before"),
    },
    output: secret,
  }),
  "secrets.remove": operation("DELETE /orgs/{org}/secrets/{secret}", {
    summary: "Remove a secret that no workspace has",
    role: "admin",
    input: { secret: secretName },
    output: nothing,
  }),
};
