// Reads the file of `holdfast serve --kubernetes`, which the chart writes from its values.
import { z } from "zod";
import { HoldfastError } from "../../api/errors.ts";
import type { ClusterSettings } from "../../box/drivers/kubernetes/settings.ts";
import { VOLUME_SIZE } from "../../box/volumes/handle.ts";
import { canonicalAddress, parseRange } from "../../policy/addresses.ts";
import { isInternal } from "../../policy/fence.ts";
import { HOUR_MS, parseDuration, SECOND_MS } from "../../support/durations.ts";
import { explained, invalid } from "../../support/failures.ts";
import { readBounded } from "../../support/files.ts";
import { fieldsOf, parseJson } from "../../support/json.ts";
import { decodeProse, printable, quoted } from "../../support/text.ts";
import { bounded } from "../orgs/settings.ts";
import { type ClusterKeys, readKeys } from "./keys.ts";

const VERSION = 1;
const MAX_FILE_BYTES = 1024 * 1024;

export interface ClusterConfig {
  settings: ClusterSettings;
  keysFolder: string;
  keys: ClusterKeys;
  /** The name that supervisors know the gateways by. */
  membersName: string;
  /** Otherwise it goes with the gateway's Pod. */
  hasLastingHome: boolean;
  /** Those of its Pods and Services that would pass for public. */
  internalRanges: string[];
}

const label = z.string().regex(/^[a-z\d]([a-z\d.-]{0,61}[a-z\d])?$/);
const optional = z.string().transform((text) => text || null);
const quantities = z.record(z.string(), z.coerce.string()).optional();
const resources = z.strictObject({ requests: quantities, limits: quantities });

const FILE = z.strictObject({
  version: z.literal(VERSION),
  namespace: label,
  instance: label,
  keysFolder: z.string().startsWith("/"),
  membersName: z.string().min(1),
  membersPort: z.int().min(1).max(65_535),
  hasLastingHome: z.boolean(),
  internalRanges: z.array(z.string().trim().refine(parseRange, "not a range such as 34.118.224.0/20")),
  image: z.string().min(1),
  imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never"]),
  imagePullSecrets: z.array(z.string()),
  systemImage: z.string().min(1),
  lentImages: z.array(z.string().trim()),
  runtimeClassName: optional,
  priorityClassName: optional,
  nodeSelector: z.record(z.string(), z.string()),
  tolerations: z.array(z.looseObject({})),
  resources,
  doorResources: resources,
  storageClassName: optional,
  accessMode: z.string(),
  volumeSize: z.string(),
  usesSandboxes: z.boolean(),
  schedulingTimeout: z.string(),
  startTimeout: z.string(),
});

function contentOf(path: string): unknown {
  try {
    return parseJson(decodeProse(readBounded(path, MAX_FILE_BYTES)));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
}

/** Supervisors dial from within the cluster, so a box could otherwise be allowed any of its Services. */
function checkServicesAreClosed(ranges: string[]): void {
  const address = canonicalAddress(process.env.KUBERNETES_SERVICE_HOST ?? "");
  if (!address || isInternal(address, ranges)) return;
  const wayOut = "Put the ranges of its Services and Pods in the chart's networkPolicy.internalRanges";
  throw invalid(`The cluster's Services have addresses that pass for public, such as ${address}. ${wayOut}.`);
}

export function readClusterConfig(path: string): ClusterConfig {
  const content = contentOf(path);
  if (Number(fieldsOf(content).version) > VERSION)
    throw new HoldfastError(
      "unsupported",
      `${quoted(path)} is from a newer chart than this image. Use the same release.`,
    );
  const { data, error } = FILE.safeParse(content);
  if (!data) {
    const { path: where = [], message = "" } = error.issues[0] ?? {};
    const what = content === undefined ? "it is not JSON" : printable(`${where.join(".") || "it"}: ${message}`);
    throw invalid(`${quoted(path)} cannot be used (${what}). The chart writes it, so mend that one's values.`);
  }
  const { version, keysFolder, membersName, hasLastingHome, internalRanges, ...given } = data;
  const { volumeSize, schedulingTimeout, startTimeout, ...rest } = given;
  checkServicesAreClosed(internalRanges);
  const ms = (text: string, name: string) => bounded(parseDuration(text, name), name, SECOND_MS, HOUR_MS);
  const settings = {
    ...rest,
    volumeBytes: VOLUME_SIZE(volumeSize, "volumeSize"),
    schedulingTimeoutMs: ms(schedulingTimeout, "schedulingTimeout"),
    startTimeoutMs: ms(startTimeout, "startTimeout"),
  };
  return { settings, keysFolder, keys: readKeys(keysFolder), membersName, hasLastingHome, internalRanges };
}
