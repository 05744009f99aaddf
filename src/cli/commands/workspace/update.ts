import { invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import { gatewayCommand } from "../../gateway/commands.ts";
import { commaSeparated } from "../../network-flags.ts";
import { report, requestIn, secretsIn, WORKSPACE_FLAGS } from "./flags.ts";

const RESETTABLE = new Map([
  ["cpus", "cpus"],
  ["memory", "memory"],
  ["root-size", "root_size"],
  ["policy", "policy"],
  ["setup", "setup_script"],
]);

function nulls(names: string[]): Record<string, null> {
  return Object.fromEntries(names.map((name) => [name, null]));
}

function fieldToReset(flag: string): string {
  const field = RESETTABLE.get(flag);
  if (field) return field;
  throw invalid(`--reset takes ${[...RESETTABLE.keys()].join(", ")}, and ${quoted(flag)} is none of those.`);
}

export default gatewayCommand({
  summary: "Change a workspace. Limits and the driver wait for a start, and the image and root size for a rebuild",
  usage: "NAME",
  flags: {
    ...WORKSPACE_FLAGS,
    "unset-env": { value: "NAME", repeats: true, help: "Remove a variable" },
    "unset-label": { value: "KEY", repeats: true, help: "Remove a label" },
    "unset-secret": { value: "NAME", repeats: true, help: "Take a secret away" },
    reset: { value: [...RESETTABLE.keys()].join("|"), repeats: true, help: "Go back to the org's default, or to none" },
  },
  operands: [1, 1],
  async run(client, { flags, operands: [workspace = ""] }) {
    const request = await requestIn(flags);
    const [added, taken] = [secretsIn(flags.secret), commaSeparated(flags["unset-secret"])];
    const before = added.length + taken.length > 0 ? await client.call("workspaces.get", { workspace }) : undefined;
    const changed = await client.call("workspaces.update", {
      ...request,
      ...nulls(commaSeparated(flags.reset).map(fieldToReset)),
      workspace,
      env: { ...nulls(flags["unset-env"]), ...request.env },
      labels: { ...nulls(flags["unset-label"]), ...request.labels },
      secrets: before && [...before.secrets.filter((name) => !taken.includes(name)), ...added],
    });
    report(changed, flags);
  },
});
