import { invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import type { Command } from "../../command.ts";
import { gatewayCommand, JSON_FLAG, requireConsent, YES_FLAG } from "../../gateway/commands.ts";
import { printLine } from "../../report.ts";
import { report } from "./flags.ts";

function action(operation: `workspaces.${"start" | "stop" | "rotateToken"}`, summary: string): Command {
  return gatewayCommand({
    summary,
    usage: "NAME",
    flags: JSON_FLAG,
    operands: [1, 1],
    run: async (client, { flags, operands: [workspace = ""] }) =>
      report(await client.call(operation, { workspace }), flags),
  });
}

export const start = action("workspaces.start", "Start a workspace");
export const stop = action("workspaces.stop", "End a workspace's processes, and keep its files");
export const rotateToken = action(
  "workspaces.rotateToken",
  "Replace a workspace's token, and revoke those that it made",
);

export const rebuild = gatewayCommand({
  summary: "Replace a workspace's root with a fresh one, and keep its home",
  usage: "NAME",
  flags: {
    image: { value: "IMAGE", help: "From this image, from now on" },
    pull: { value: "missing|always", help: "When to ask the image's registry (default: missing)" },
    ...YES_FLAG,
    ...JSON_FLAG,
  },
  operands: [1, 1],
  async run(client, { flags, operands: [workspace = ""] }) {
    const { image, pull = "missing" } = flags;
    if (pull !== "missing" && pull !== "always")
      throw invalid(`--pull is "missing" or "always", and not ${quoted(pull)}.`);
    const { home } = await client.call("workspaces.get", { workspace });
    await requireConsent(
      `Rebuild ${quoted(workspace)}, ending its processes and losing all that is outside ${quoted(home.path)}?`,
      flags,
    );
    report(await client.call("workspaces.rebuild", { workspace, image, pull }), flags);
  },
});

export const rm = gatewayCommand({
  summary: "Remove a workspace, and its home unless that is a folder of the host",
  usage: "NAME",
  flags: YES_FLAG,
  operands: [1, 1],
  async run(client, { flags, operands: [workspace = ""] }) {
    // With --yes its record is not read, which may be damaged.
    const isHomeKept = !flags.yes && (await client.call("workspaces.get", { workspace })).home.kind === "host";
    await requireConsent(
      `Delete ${quoted(workspace)}, ${isHomeKept ? "but not its home on the host" : "and all the files in its home"}?`,
      flags,
    );
    // Tried again after a lost answer, it could find a new workspace of that name.
    await client.call("workspaces.remove", { workspace }, { patient: false });
    printLine(workspace);
  },
});
