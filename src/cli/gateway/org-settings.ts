// An org's settings, as people type and read them.
import type { Given, Output, Settings } from "../../api/operations/all.ts";
import { offer } from "../../policy/read/spelling.ts";
import { policyData } from "../../remote/request.ts";
import { invalid } from "../../support/failures.ts";
import { type Fields, fieldsOf } from "../../support/json.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import { commaSeparated } from "../network-flags.ts";
import { splitPair } from "../values.ts";

const PARTS = { limits: ["memory", "cpus", "pids", "disk"], quotas: ["boxes", "memory", "cpus", "disk"] };
const NUMBERS = /^max_workspaces$|\.(cpus|pids|boxes)$/;

function namesOf(settings: Settings): string[] {
  return Object.keys(settings).flatMap((name) =>
    name in PARTS ? PARTS[name as keyof typeof PARTS].map((part) => `${name}.${part}`) : name,
  );
}

function truthOf(name: string, text: string): boolean {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  throw invalid(`${name} takes true or false, and ${quoted(text)} is neither.`);
}

async function valueFor(name: string, text: string, present: unknown): Promise<unknown> {
  if (text === "") return null;
  if (name === "policy" || name === "ceiling") return policyData(text);
  if (Array.isArray(present)) return commaSeparated([text]).filter(Boolean);
  if (typeof present === "boolean") return truthOf(name, text);
  if (!NUMBERS.test(name)) return text;
  if (/^(\d+|\d*\.\d+)$/.test(text)) return Number(text);
  throw invalid(`${name} takes a number, and ${quoted(text)} is not one.`);
}

/** Each assignment is such as `sandbox_idle=30m`, `quotas.memory=8g`, `ceiling=FILE` or `hostnames=A,B`. */
export async function settingsChange(settings: Settings, assignments: string[]): Promise<Given<"orgs.update">> {
  const [names, present, change]: [string[], Fields, Fields] = [namesOf(settings), settings, {}];
  for (const [given, text] of assignments.map(splitPair)) {
    const name = given.trim().replaceAll("-", "_");
    if (!names.includes(name)) throw invalid(`There is no setting ${quoted(given)}. ${offer(name, names)}`);
    if (text === undefined) throw invalid(`Give it as SETTING=VALUE, such as ${name}=…, with no space around the "=".`);
    const [setting = "", part] = name.split(".");
    const value = await valueFor(name, text.trim(), present[setting]);
    change[setting] = part ? { ...fieldsOf(change[setting] ?? present[setting]), [part]: value ?? undefined } : value;
  }
  return change;
}

function shown(name: string, value: unknown): string {
  if (typeof value === "number") return /\.(memory|disk)$/.test(name) ? formatSize(value) : String(value);
  if (typeof value === "boolean") return String(value);
  if (Array.isArray(value)) return value.join(",") || "-";
  return typeof value === "string" ? value : value ? "set (--json shows it)" : "-";
}

export function settingRows({ name: org, settings, usage }: Output<"orgs.get">): [string, string][] {
  const rows = namesOf(settings).map((name): [string, string] => {
    const [setting = "", part] = name.split(".");
    const whole = fieldsOf(settings)[setting];
    const value = part ? fieldsOf(whole)[part] : whole;
    const isQuota = setting === "quotas" && value !== undefined;
    return [name, shown(name, value) + (isQuota ? ` (${shown(name, fieldsOf(usage)[part ?? ""])} in use)` : "")];
  });
  return [["org", org], ...rows];
}
