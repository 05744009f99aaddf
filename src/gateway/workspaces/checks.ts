// Checks on what callers say of a workspace.
import { HoldfastError } from "../../api/errors.ts";
import * as check from "../../box/check.ts";
import { loadPolicy } from "../../box/network/sources.ts";
import { duration } from "../../box/terms.ts";
import { DAY_MS, SECOND_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import type { Fields } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { bounded } from "../orgs/settings.ts";

const MAX_SCRIPT_BYTES = 64 * 1024;
// Linux starts no program with a longer variable, and the whole of them is written to a file too.
const MAX_ENV_BYTES = 120 * 1024;

export function checkWorkspaceName(name: string): string {
  // Under a home root, that is the folder of the home of the workspace named "workspace".
  if (name === "home") throw invalid('A workspace cannot be named "home", which is reserved. Choose another name.');
  if (/^[a-z][a-z0-9-]{0,29}$/.test(name) && !name.endsWith("-")) return name;
  throw invalid(
    `${quoted(name)} cannot name a workspace. Use up to 30 of a-z, 0-9 and "-": start with a letter, ` +
      'and do not end with "-".',
  );
}

export function checkUserName(name: string): string {
  if (/^[a-z_][a-z0-9_-]{0,31}$/.test(name)) return name;
  throw invalid(
    `${quoted(name)} cannot name a workspace's user. Use up to 32 of a-z, 0-9, "_" and "-", ` +
      'and start with a letter or "_".',
  );
}

export function checkVariableName(name: string): void {
  if (!/^[A-Za-z_]\w*$/.test(name)) {
    throw invalid(
      `${quoted(name.slice(0, 32))} cannot name a variable. Use letters, digits and "_", ` +
        "and do not start with a digit.",
    );
  }
  if (name.startsWith("HOLDFAST_"))
    throw invalid(`${name} is reserved, as is every name that starts HOLDFAST_. Choose another.`);
}

export function checkEnv(given: Record<string, string>): Record<string, string> {
  for (const name of Object.keys(given)) checkVariableName(name);
  if (Buffer.byteLength(Object.entries(given).join()) <= MAX_ENV_BYTES) return check.pairs(given, "env");
  throw new HoldfastError(
    "limit_exceeded",
    "A workspace's variables are at most 120 KiB in all. Keep larger data in a file or a secret.",
  );
}

/** As editors save it. Null for one that says nothing. */
export function checkScript(text: string): string | null {
  const script = text.replace(/^\ufeff/, "").replace(text.includes("\n") ? /\r\n/g : /\r/g, "\n");
  if (Buffer.byteLength(script) > MAX_SCRIPT_BYTES) {
    throw new HoldfastError(
      "limit_exceeded",
      "A setup script is at most 64 KiB. Have it fetch the rest, or put that in the image.",
    );
  }
  if (script.includes("\0")) throw invalid("A setup script must be text, and this has a NUL in it.");
  return script.trim() === "" ? null : script;
}

export function checkScriptTimeout(value: unknown): number {
  return bounded(duration(value, "setup_timeout"), "setup_timeout", SECOND_MS, DAY_MS);
}

export function checkWorkspacePolicy(data: Fields): Fields {
  const { policy, document } = loadPolicy(data);
  if (policy.user === null && policy.group === null) return { ...document };
  throw invalid(
    "A workspace has a user of its own, so its policy cannot have a `process` section. Give it a policy without one.",
  );
}

/** Null removes a key. */
export function withChanges(
  pairs: Record<string, string>,
  changes: Record<string, string | null> = {},
): Record<string, string> {
  const entries = Object.entries({ ...pairs, ...changes });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}
