// What a workspace's create and update have in common.

import { HoldfastError } from "../../../api/errors.ts";
import type { WorkspaceView } from "../../../api/operations/all.ts";
import type { GatewayClient } from "../../../remote/client.ts";
import { policyData } from "../../../remote/request.ts";
import { errorCode, explained, invalid } from "../../../support/failures.ts";
import { readBounded } from "../../../support/files.ts";
import { decodeProse, printable, quoted } from "../../../support/text.ts";
import { BOX_FLAGS, COMMAND_FLAGS, environment, labelsIn } from "../../box-flags.ts";
import type { Values } from "../../command.ts";
import { JSON_FLAG, ROLE, roleIn } from "../../gateway/commands.ts";
import { LIMIT_FLAGS, limitOptions } from "../../limit-flags.ts";
import { commaSeparated } from "../../network-flags.ts";
import { printJson, printLine, warn } from "../../report.ts";

const DEFAULT_NAME = "workspace";

// A file in UTF-16 with CRLF may be four times its script. The gateway has the limit that counts.
const MAX_SCRIPT_FILE_BYTES = 256 * 1024;

export const WORKSPACE_FLAGS = {
  image: { value: "IMAGE", help: "What its root is made from (default: the org's)" },
  driver: BOX_FLAGS.driver,
  env: COMMAND_FLAGS.env,
  "env-file": COMMAND_FLAGS["env-file"],
  label: { short: "l", value: "KEY=VALUE", repeats: true, help: "Label it" },
  cpus: LIMIT_FLAGS.cpus,
  memory: LIMIT_FLAGS.memory,
  "root-size": { value: "SIZE", help: "Limit what it writes outside its home, such as 10g" },
  secret: { value: "NAME", repeats: true, help: "Give it this secret of the org's" },
  policy: { value: "FILE", help: "Hold it to this policy (default: the org's)" },
  "token-role": { ...ROLE, help: "The role of its own token, which using it then needs (default: member)" },
  setup: { value: "FILE", help: "A script to run as root on each new root" },
  "setup-timeout": { value: "DURATION", help: "How long that may take (default: 30m)" },
  ...JSON_FLAG,
} as const;

/** With no name, it is the one that `create` makes with none. */
export async function findWorkspace(client: GatewayClient, name: string | undefined): Promise<WorkspaceView> {
  try {
    return await client.call("workspaces.get", { workspace: name ?? DEFAULT_NAME });
  } catch (error) {
    if (name !== undefined || errorCode(error) !== "not_found") throw error;
    const [other] = (await client.call("workspaces.list", {})).items;
    const wayOut = other ? `Name one, such as ${quoted(other.name)}` : "Make it with `holdfast workspace create`";
    throw new HoldfastError("not_found", `There is no workspace "${DEFAULT_NAME}", which is the default. ${wayOut}.`);
  }
}

export function secretsIn(texts: string[]): string[] {
  if (!texts.some((text) => /[@=]/.test(text))) return commaSeparated(texts);
  throw invalid(
    "A workspace's --secret takes a name alone. Give the org its value and hosts first: holdfast secret set NAME --host HOST",
  );
}

export function readScript(path: string | undefined): string | undefined {
  if (path === undefined) return undefined;
  let bytes: Buffer;
  try {
    bytes = readBounded(path, MAX_SCRIPT_FILE_BYTES);
  } catch (error) {
    throw explained(`read the script ${quoted(path)}`, error);
  }
  if (bytes.length > MAX_SCRIPT_FILE_BYTES)
    throw new HoldfastError(
      "limit_exceeded",
      `${quoted(path)} is over the 64 KiB that a setup script may be. Shorten it.`,
    );
  const script = decodeProse(bytes);
  if (script.trim() !== "") return script;
  throw invalid(`${quoted(path)} is empty. To have no script, use \`workspace update NAME --reset setup\`.`);
}

/** Less its secrets. */
export async function requestIn(flags: Values<typeof WORKSPACE_FLAGS>) {
  const { cpus, memory } = limitOptions({ cpus: flags.cpus, memory: flags.memory });
  return {
    image: flags.image,
    driver: flags.driver,
    cpus,
    memory,
    root_size: flags["root-size"],
    env: environment(flags),
    labels: labelsIn(flags.label),
    token_role: roleIn(flags["token-role"]),
    policy: flags.policy === undefined ? undefined : await policyData(flags.policy),
    setup_script: readScript(flags.setup),
    setup_timeout: flags["setup-timeout"],
  };
}

/** After a command that has changed it. */
export function report(workspace: WorkspaceView, { json }: { json: boolean }): void {
  workspace.warnings.forEach(warn);
  if (json) printJson(workspace);
  else printLine(printable(workspace.name));
}
