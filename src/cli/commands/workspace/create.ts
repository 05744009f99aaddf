import { printable } from "../../../support/text.ts";
import { gatewayCommand } from "../../gateway/commands.ts";
import { notice } from "../../report.ts";
import { report, requestIn, secretsIn, WORKSPACE_FLAGS } from "./flags.ts";

export default gatewayCommand({
  summary: 'Make a workspace, and start it. Its name is "workspace" unless you give one',
  usage: "[NAME]",
  flags: {
    ...WORKSPACE_FLAGS,
    user: { short: "u", value: "NAME", help: "Its user (default: dev)" },
    "home-size": { value: "SIZE", help: "The size of its home (default: 20g)" },
    "home-path": {
      value: "FOLDER",
      help: "As a platform admin: keep its home in this folder of the gateway's machine",
    },
  },
  operands: [0, 1],
  async run(client, { flags, operands: [name] }) {
    const { user, secret, "home-size": home_size, "home-path": home_path } = flags;
    const request = { ...(await requestIn(flags)), name, user, home_size, home_path, secrets: secretsIn(secret) };
    const workspace = await client.call("workspaces.create", request);
    report(workspace, flags);
    if (workspace.setup)
      notice(printable(`To follow its setup script: holdfast workspace setup ${workspace.name} --log`));
  },
});
