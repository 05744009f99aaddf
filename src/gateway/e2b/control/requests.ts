// What the control plane is sent. Fields that are not known are passed over, as later SDKs add some.
import { z } from "zod";
import { text } from "../../../api/operations/fields.ts";
import { MAX_PORT } from "../../../policy/read/place.ts";
import { SECOND_MS } from "../../../support/durations.ts";
import { LONGEST_LIFE_MS } from "../../orgs/settings.ts";

const USUAL_TIMEOUT_MS = 300 * SECOND_MS;
const MAX_PAGE_ITEMS = 100;
const MAX_FORKS = 100;
const MAX_LISTED = 1024;

const timeoutMs = z
  .int()
  .min(0)
  .max(LONGEST_LIFE_MS / SECOND_MS, "must be 30 days at most")
  .transform((seconds) => seconds * SECOND_MS);
// For a command, the SDK takes 0 for no limit. Whoever gives it here does not mean to lose the sandbox.
const lifeMs = timeoutMs.nullish().transform((ms) => ms || USUAL_TIMEOUT_MS);
const flag = z.boolean().nullish();
const pairs = z.record(z.string(), z.string());
const destinations = z.array(text(255)).max(MAX_LISTED).nullish();
const rule = z.object({ transform: z.object({ headers: pairs.nullish() }).nullish() });

const egress = {
  allowOut: destinations,
  denyOut: destinations,
  rules: z.record(text(255), z.array(rule)).nullish(),
  egressProxy: z.unknown().optional(),
};

export const NETWORK_UPDATE = z.object({ ...egress, allow_internet_access: flag });

export const NEW_SANDBOX = z.object({
  templateID: text(1024).default("base"),
  timeout: lifeMs,
  metadata: pairs.nullish(),
  envVars: pairs.nullish(),
  allow_internet_access: flag,
  network: z
    .object({
      ...egress,
      allowPublicTraffic: flag,
      maskRequestHost: z
        .string()
        .max(255)
        .regex(/^([\w.:[\]-]|\$\{PORT\})*$/, "must be a host, such as localhost:8080")
        .nullish(),
      httpsPorts: z.array(z.int().min(1).max(MAX_PORT)).max(MAX_LISTED).nullish(),
    })
    .nullish(),
  autoPause: flag,
  autoPauseMemory: flag,
  autoResume: z.object({ enabled: flag }).nullish(),
  volumeMounts: z.array(z.object({ name: text(128), path: text(4096) })).nullish(),
  mcp: z.unknown().optional(),
  iam: z.unknown().optional(),
});

export const CONNECT = z.object({ timeout: lifeMs, memory: flag });
export const TIMEOUT = z.object({ timeout: timeoutMs });
export const PAUSE = z.object({ memory: flag });
export const FORK = z.object({ timeout: lifeMs, count: z.int().min(1).max(MAX_FORKS).nullish() });
export const NEW_SNAPSHOT = z.object({ name: text(255).nullish() });

const number = z.coerce.number().int().min(0);
const paging = {
  limit: number
    .min(1)
    .default(MAX_PAGE_ITEMS)
    .transform((limit) => Math.min(limit, MAX_PAGE_ITEMS)),
  nextToken: z
    .string()
    .regex(/^[\da-f]{1,64}$/, "must be the token of a page")
    .optional(),
};

export const SANDBOX_QUERY = z.object({
  ...paging,
  metadata: z.string().optional(),
  state: z
    .string()
    .regex(/^(running|paused)(,(running|paused))*$/, 'must be "running", "paused" or both')
    .optional(),
  template: text(1024).optional(),
  startedAfter: z.iso.datetime({ offset: true }).optional(),
  order: z.enum(["asc", "desc"]).default("desc"),
});
export const SNAPSHOT_QUERY = z.object({ ...paging, sandboxID: text(64).optional(), name: text(255).optional() });
export const METRICS_QUERY = z.object({ start: number.default(0), end: number.optional() });
