// The files that the gateway writes into a workspace, as texts.
import { MAX_ACCOUNT_LINES } from "../../image/accounts.ts";
import { GATEWAY_HOST } from "../../policy/model.ts";
import { invalid } from "../../support/failures.ts";

export const PROFILE = "/etc/profile.d/holdfast.sh";
/** It is in memory. */
export const RUN_FOLDER = "/run/holdfast";
export const TOKEN_FILE = `${RUN_FOLDER}/token`;
export const SECRETS_FOLDER = `${RUN_FOLDER}/secrets`;

export function ownVariables(org: string, workspace: string): Record<string, string> {
  return { HOLDFAST_URL: `http://${GATEWAY_HOST}`, HOLDFAST_ORG: org, HOLDFAST_WORKSPACE: workspace };
}

export function profileText(env: Record<string, string>, org: string, workspace: string): string {
  const exports = Object.entries({ ...env, ...ownVariables(org, workspace) }).map(
    ([name, value]) => `export ${name}='${value.replaceAll("'", "'\\''")}'\n`,
  );
  // By the shell itself, since the variables above may have changed PATH.
  const token = `[ -r ${TOKEN_FILE} ] && export HOLDFAST_TOKEN="$(read -r token < ${TOKEN_FILE} || :; echo "$token")"\n`;
  return (
    "# Holdfast rewrites this at each start. " +
    `Change it with \`holdfast workspace update\`.\n${exports.join("")}${token}:\n`
  );
}

/** `entry` takes the place of any of its name, and goes before any other of its id, since the first is what counts. */
export function withEntry(text: string, entry: string): string {
  const [name, , id] = entry.split(":");
  const all = text.split("\n", MAX_ACCOUNT_LINES + 1);
  if (all.length > MAX_ACCOUNT_LINES) throw invalid(`Its file of accounts has over ${MAX_ACCOUNT_LINES} lines.`);
  const lines = all.filter((line) => line !== "");
  // One that is right may have been changed since, as by chsh.
  if (lines.find((line) => line.split(":", 3)[2] === id)?.startsWith(`${name}:`)) return text;
  const others = lines.filter((line) => !line.startsWith(`${name}:`));
  const at = others.findIndex((line) => line.split(":", 3)[2] === id);
  return `${others.toSpliced(at < 0 ? others.length : at, 0, entry).join("\n")}\n`;
}
