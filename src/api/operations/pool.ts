// The pool of supervisors, which is the operator's.
import { z } from "zod";
import { count, nothing, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";

/** "detached" is between gateways, or silent for a time that is not yet held against it. */
export const STANDINGS = ["attached", "detached", "leaving", "expired"] as const;

const member = z.object({
  id: z.string().describe("New at each start"),
  name: z.string(),
  state: z.enum(STANDINGS),
  routes: count,
  gateway: z.string().nullable(),
  token_id: z.string(),
  joined_at: time,
  renewed_at: time,
});

const takeover = z.object({
  time,
  sandbox_id: z.string(),
  route: z.string(),
  from: z.string(),
  to: z.string(),
  term: count,
  cause: z.enum(["leaving", "expired"]),
});

const credential = z.object({ id: z.string(), name: z.string(), created_at: time, created_by: z.string() });

export const POOL = {
  "pool.status": operation("GET /pool", {
    summary: "Show the pool's supervisors, their load, and its last takeovers",
    role: "platform",
    input: {},
    output: z.object({
      members: z.array(member),
      gateways: words,
      routes: count,
      unsupervised: count.describe("Of the routes"),
      takeover_counts: z.object({ leaving: count, expired: count }),
      takeovers: z.array(takeover).describe("The last 100 of the past week, newest first"),
    }),
  }),
  "pool.drain": operation("POST /pool/members/{member}/drain", {
    summary: "Have a supervisor hand its routes over, let its connections finish, and exit",
    role: "platform",
    input: {
      member: text(128).describe("Its name or id"),
      force: z.boolean().default(false).describe("Even if no other can take its routes"),
    },
    output: z.object({ id: z.string(), name: z.string(), moved: count, stranded: count }),
  }),
  "pool.createToken": operation("POST /pool/tokens", {
    summary: "Make a credential for supervisors. It is shown this once",
    role: "platform",
    input: { name: text(128).default("pool") },
    output: credential.extend({ token: z.string() }),
  }),
  "pool.listTokens": operation("GET /pool/tokens", {
    summary: "List the pool's credentials",
    role: "platform",
    input: {},
    output: z.object({ items: z.array(credential) }),
  }),
  "pool.revokeToken": operation("DELETE /pool/tokens/{token}", {
    summary: "Revoke a credential, and detach the supervisors that came with it",
    role: "platform",
    input: { token: text(64).describe("Its id") },
    output: nothing,
  }),
};
