import { invalid } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { defineGroup } from "../command.ts";
import { gatewayCommand, JSON_FLAG, listCommand, ROLE, removeCommand, roleIn } from "../gateway/commands.ts";
import { printJson, printLine } from "../report.ts";
import { age, timeLeft } from "../table.ts";

export default defineGroup(
  "List, create or revoke tokens for a gateway",
  {
    ls: listCommand("tokens.list", "List your tokens, or as an admin everyone's", {
      ID: ({ id }) => id,
      NAME: ({ name }) => name,
      HOLDER: ({ holder }) => holder,
      ROLE: ({ role, platform_admin }) => (platform_admin ? "platform admin" : role),
      CREATED: ({ created_at }) => age(created_at),
      EXPIRES: ({ expires_at }) => (expires_at ? timeLeft(expires_at) : "never"),
    }),
    create: gatewayCommand({
      summary: "Print a new token of your own, this once",
      usage: "[NAME]",
      flags: {
        role: { ...ROLE, help: "At most, and by default, that of the token that you are using" },
        expiry: { value: "DURATION", help: "How long it works, such as 30d (default: as long as yours)" },
        "platform-admin": { help: "Let it act as the platform admin that you are" },
        ...JSON_FLAG,
      },
      operands: [0, 1],
      async run(client, { flags, operands: [name] }) {
        const { role, expiry, "platform-admin": platform_admin } = flags;
        const made = await client.call("tokens.create", { name, role: roleIn(role), expiry, platform_admin });
        return flags.json ? printJson(made) : printLine(printable(made.token));
      },
    }),
    revoke: removeCommand({
      summary: "Revoke tokens, and end their open streams",
      usage: "ID…",
      flags: {},
      async remove(client, token) {
        // It would be in a URL, and so in a proxy's log.
        if (/^(hf|e2b)_/.test(token))
          throw invalid("Give the token's id, not the token. `holdfast token ls` lists them.");
        await client.call("tokens.revoke", { token });
      },
    }),
  },
  { rm: "revoke" },
);
