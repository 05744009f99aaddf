// Who may use a gateway: members, their invites and tokens, and the log of what they did.
import { z } from "zod";
import { duration, nothing, PAGING, pageOf, role, text, time } from "./fields.ts";
import { operation } from "./operation.ts";

const memberName = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.@+-]{0,63}$/,
    'must be up to 64 letters, digits and "_.@+-", and start with a letter or digit',
  );
const id = text(64);

const member = z.object({ name: z.string(), role, platform_admin: z.boolean(), created_at: time });
const invite = z.object({ id: z.string(), name: z.string(), role, created_at: time, expires_at: time });
const token = z.object({
  id: z.string(),
  name: z.string(),
  holder: z.string().describe("A member's name, or \"workspace:\" and a workspace's"),
  role,
  platform_admin: z.boolean(),
  created_at: time,
  expires_at: time.nullable(),
});
const freshToken = token.extend({ token: z.string().describe("It is shown this once") });

const auditEntry = z.object({
  time,
  actor: z.string().describe('As a token\'s holder, or "(gateway)"'),
  token_id: z.string().nullable(),
  action: z.string(),
  target: z.string().nullable(),
  outcome: z.enum(["done", "refused", "failed"]),
  detail: z.record(z.string(), z.unknown()),
});

export const ACCESS = {
  whoami: operation("GET /whoami", {
    summary: "Tell whose token this is",
    role: "viewer",
    input: {},
    output: z.object({
      org: z.string(),
      name: z.string(),
      role,
      platform_admin: z.boolean(),
      token_id: z.string(),
      expires_at: time.nullable(),
    }),
  }),
  "members.list": operation("GET /orgs/{org}/members", {
    summary: "List members",
    role: "viewer",
    input: PAGING,
    output: pageOf(member),
  }),
  "members.update": operation("PATCH /orgs/{org}/members/{member}", {
    summary: "Change a member's role. None of their tokens is ever stronger than that",
    role: "admin",
    input: { member: text(64), role: role.optional(), platform_admin: z.boolean().optional() },
    output: member,
  }),
  "members.remove": operation("DELETE /orgs/{org}/members/{member}", {
    summary: "Remove a member, and revoke their tokens and invites",
    role: "admin",
    input: { member: text(64) },
    output: nothing,
  }),
  "invites.create": operation("POST /orgs/{org}/invites", {
    summary: "Make a link that lets one person join",
    role: "admin",
    input: { name: memberName, role: role.default("member"), expiry: duration.default("7d") },
    output: invite.extend({ link: z.string().describe('It is shown this once. The code follows the "#"') }),
  }),
  "invites.list": operation("GET /orgs/{org}/invites", {
    summary: "List the invites that have not been used",
    role: "admin",
    input: PAGING,
    output: pageOf(invite),
  }),
  "invites.revoke": operation("DELETE /orgs/{org}/invites/{invite}", {
    summary: "Withdraw an invite",
    role: "admin",
    input: { invite: id },
    output: nothing,
  }),
  "invites.accept": operation("POST /invites/accept", {
    summary: "Join an org, and get a first token",
    role: "anyone",
    input: { code: text(256) },
    output: freshToken.extend({ org: z.string() }),
  }),
  "tokens.create": operation("POST /orgs/{org}/tokens", {
    summary: "Make another token of your own: no stronger than this one, and lasting no longer",
    role: "viewer",
    input: {
      name: text(128).default("token"),
      role: role.optional(),
      expiry: duration.optional(),
      platform_admin: z.boolean().default(false),
    },
    output: freshToken,
  }),
  "tokens.list": operation("GET /orgs/{org}/tokens", {
    summary: "List your tokens, or as an admin everyone's",
    role: "viewer",
    input: PAGING,
    output: pageOf(token),
  }),
  "tokens.revoke": operation("DELETE /orgs/{org}/tokens/{token}", {
    summary: "Revoke a token by its id, and end its open streams",
    role: "viewer",
    input: { token: id },
    output: nothing,
  }),
  "tokens.e2bKey": operation("POST /orgs/{org}/e2b-key", {
    summary:
      "Give this token's key for E2B's SDK. It is the same each time, opens nothing else, and ends with the token",
    role: "viewer",
    repeatable: true,
    input: {},
    output: z.object({ key: z.string(), domain: z.string().describe("What sandboxes' ports are served under") }),
  }),
  "sessions.createLink": operation("POST /sign-in-links", {
    summary: "Make a link that signs one browser in to the workbench, with this token's standing",
    role: "viewer",
    input: {},
    output: z.object({
      link: z.string().describe('It is shown this once. The code follows the "#"'),
      expires_at: time,
    }),
  }),
  "audit.list": operation("GET /orgs/{org}/audit", {
    summary: "Read the audit log, newest first",
    role: "admin",
    input: PAGING,
    output: pageOf(auditEntry),
  }),
};
