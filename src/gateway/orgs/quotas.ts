// How much an org may have. A box counts whether it runs or not, since a stopped one can be started at any time.
import { sql } from "kysely";
import { HoldfastError } from "../../api/errors.ts";
import type { ImageInfo } from "../../api/images.ts";
import type { LimitsInfo } from "../../api/limits.ts";
import type { Output } from "../../api/operations/all.ts";
import { lockOrg } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import type { Org } from "./org.ts";

export type Usage = Output<"orgs.get">["usage"];

// Sums of fractions of a processor are not exact.
const ROUNDING = 1e-6;
const AMOUNTS = ["boxes", "memory", "cpus", "disk"] as const;

/** Less its volumes. `except` is a workspace whose boxes are left out. */
export function usageOf(queries: Queries, org: Org, except?: string): Promise<Usage> {
  const total = (column: string) => sql<number>`coalesce(sum(${sql.ref(column)}), 0)`;
  const query = queries
    .selectFrom("boxes")
    .select([
      sql<number>`count(*)`.as("boxes"),
      total("memory").as("memory"),
      total("cpus").as("cpus"),
      total("disk").as("disk"),
    ])
    .where("org_id", "=", org.id);
  const others = except ? query.where(sql`coalesce(workspace_id, '')`, "!=", except) : query;
  return others.executeTakeFirstOrThrow();
}

export interface Claim {
  /** What is to be added. Null means that it has no limit. */
  wanted: Partial<Record<keyof Usage, number | null>>;
  /** What the org's volumes take. */
  volumeBytes: number;
  except?: string;
}

export function claimOf({ memory, cpus, disk }: LimitsInfo): Claim["wanted"] {
  return { boxes: 1, memory, cpus, disk };
}

/** Within the transaction that adds it. */
export async function checkQuotas(queries: Queries, org: Org, { wanted, volumeBytes, except }: Claim): Promise<void> {
  const { quotas } = org.settings;
  const limited = AMOUNTS.filter((name) => quotas[name] !== undefined && wanted[name] !== undefined);
  if (limited.length === 0) return;
  await lockOrg(queries, org.id);
  const usage = await usageOf(queries, org, except);
  usage.disk += volumeBytes;
  for (const name of limited) {
    const [quota = 0, more = null] = [quotas[name], wanted[name]];
    const shown = (amount: number) =>
      name === "memory" || name === "disk" ? formatSize(amount) : Number(amount.toFixed(2));
    const refusal = (why: string) =>
      new HoldfastError("limit_exceeded", `The org's quota of ${name} is ${shown(quota)}, ${why}.`);
    if (more === null)
      throw refusal(`so this needs a limit on its ${name}. Give one, or have an admin set the org's limits`);
    if (usage[name] + more > quota + ROUNDING) {
      throw refusal(
        `it has ${shown(usage[name])}, and this needs ${shown(more)}. Remove something, ` +
          "or ask a platform admin for more",
      );
    }
  }
}

/** For a missing volume that a box or an import would make, which no quota would then have been asked about. */
export function checkUncountedVolume({ settings }: Org, volume: string): void {
  if (settings.quotas.disk === undefined) return;
  const wayOut = `Make it first, with \`holdfast volume create --size SIZE ${volume}\``;
  throw new HoldfastError(
    "limit_exceeded",
    `The org has a quota of disk, so the volume ${quoted(volume)} needs a size. ${wayOut}.`,
  );
}

/**
 * An image's size is not known until it is here, so images have an allowance of their own, as large as the quota of
 * disk.
 */
export function checkImageRoom({ settings }: Org, images: ImageInfo[]): void {
  const sizes = new Map(images.map(({ digest, size }) => [digest, size]));
  const [bytes, { disk = Number.POSITIVE_INFINITY }] = [
    [...sizes.values()].reduce((sum, size) => sum + size, 0),
    settings.quotas,
  ];
  if (bytes < disk) return;
  throw new HoldfastError(
    "limit_exceeded",
    `The org's images take ${formatSize(bytes)}, and its quota of disk is ${formatSize(disk)}. Remove some, ` +
      `with \`holdfast rmi\`.`,
  );
}
