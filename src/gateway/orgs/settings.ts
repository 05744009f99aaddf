// Checks on an org's settings, beyond their shapes.
import type { Input, Settings } from "../../api/operations/all.ts";
import * as check from "../../box/check.ts";
import { limits } from "../../box/limits/options.ts";
import { loadPolicy } from "../../box/network/sources.ts";
import { duration, idleDuration } from "../../box/terms.ts";
import { parseOpening } from "../../policy/fence.ts";
import { DAY_MS, exactDuration, MINUTE_MS, SECOND_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import type { Fields } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import type { GatewayConfig } from "../config.ts";
import { checkHostname } from "../ingress/names.ts";
import { checkPrefix } from "../secrets/reference.ts";
import { poolFolder } from "../workspaces/homes.ts";
import { checkImageName } from "./images.ts";

export const LONGEST_LIFE_MS = 30 * DAY_MS;

export function bounded(ms: number, name: string, leastMs: number, mostMs: number): number {
  if (ms >= leastMs && ms <= mostMs) return ms;
  throw invalid(
    `${name} must be from ${exactDuration(leastMs)} to ${exactDuration(mostMs)}, and is ${exactDuration(ms)}.`,
  );
}

export function expiryMs(value: unknown, name: string): number {
  return bounded(duration(value, name), name, SECOND_MS, LONGEST_LIFE_MS);
}

/** Null for no limit. */
export function idleMs(value: unknown, name: string): number | null {
  const ms = idleDuration(value, name);
  return ms === null ? null : bounded(ms, name, MINUTE_MS, LONGEST_LIFE_MS);
}

export function refreshMs(value: unknown, name: string): number {
  return bounded(duration(value, name), name, 10 * SECOND_MS, 365 * DAY_MS);
}

function checkPolicy(data: Fields): Fields {
  return { ...loadPolicy(data).document };
}

function checkCeiling(data: Fields): Fields {
  const { policy, document } = loadPolicy(data);
  if (!policy.files && policy.user === null && policy.group === null) return { ...document };
  throw invalid("A ceiling is about the network alone. Move filesystem_policy and process to the org's policy.");
}

function checkOpening(text: string): string {
  if (parseOpening(text.trim())) return text.trim();
  throw invalid(
    `${quoted(text)} cannot be opened. Give a range or an address, with or without a port, such as 10.0.0.0/8 or ` +
      "127.0.0.1:3142. Link-local and metadata addresses are always closed.",
  );
}

function checkHostnamePattern(text: string): string {
  const [, wildcard = "", name = ""] = /^(\*\.)?(.*)$/s.exec(text.trim()) ?? [];
  return wildcard + checkHostname(name);
}

/** As it was written, if that was as a text. */
function written(value: string | number, ms: number | null): string {
  return ms === null ? "none" : typeof value === "string" ? value.trim() : exactDuration(ms);
}

type Change = Input<"orgs.update">;

const CHECKS: {
  [Name in keyof Settings]: (value: NonNullable<Change[Name]>, config: GatewayConfig) => Settings[Name];
} = {
  image: checkImageName,
  policy: checkPolicy,
  limits: (given) => Object.fromEntries(Object.entries(limits(given)).filter(([, amount]) => amount !== null)),
  ceiling: checkCeiling,
  sandbox_expiry: (value) => written(value, expiryMs(value, "sandbox_expiry")),
  sandbox_idle: (value) => written(value, idleMs(value, "sandbox_idle")),
  secret_refresh: (value) => written(value, refreshMs(value, "secret_refresh")),
  max_workspaces: (count) => count,
  quotas: ({ memory, disk, ...counts }) => ({
    ...counts,
    ...check.checkOptions({ memory, disk }, { memory: check.size(0), disk: check.size(0) }),
  }),
  require_vm: (isRequired) => isRequired,
  home_kind(kind, { workspaceHomeRoot }) {
    if (kind === "volume" || workspaceHomeRoot) return kind;
    throw invalid('home_kind "host" needs a gateway that was started with --workspace-home-root FOLDER.');
  },
  home_pool: (name, config) => poolFolder(config, name) && name,
  hostnames: (texts) => texts.map(checkHostnamePattern),
  open_ranges: (texts) => texts.map(checkOpening),
  secret_prefixes: (texts) => texts.map(checkPrefix),
};

/** Undefined stands for each that is to have its default again. */
export function checkSettings(change: Change, config: GatewayConfig): Partial<Settings> {
  const entries = Object.entries(change).map(([name, value]) => {
    const checkOne = CHECKS[name as keyof Settings] as (value: unknown, config: GatewayConfig) => unknown;
    return [name, value === null ? undefined : checkOne(value, config)];
  });
  return Object.fromEntries(entries);
}
