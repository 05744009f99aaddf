import { invalid } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { defineGroup } from "../command.ts";
import { gatewayCommand, JSON_FLAG, listCommand, ROLE, removeCommand, roleIn } from "../gateway/commands.ts";
import { notice, printJson, printLine } from "../report.ts";
import { age, timeLeft } from "../table.ts";

export default defineGroup("List, invite, change or remove an org's members", {
  ls: listCommand("members.list", "List members", {
    NAME: ({ name }) => name,
    ROLE: ({ role, platform_admin }) => (platform_admin ? `${role}, platform admin` : role),
    JOINED: ({ created_at }) => age(created_at),
  }),
  invite: gatewayCommand({
    summary: "Print a link that lets one person join by that name",
    usage: "NAME",
    flags: {
      role: { ...ROLE, help: "Their role (default: member)" },
      expiry: { value: "DURATION", help: "How long the link works (default: 7d)" },
      ...JSON_FLAG,
    },
    operands: [1, 1],
    async run(client, { flags: { role, expiry, json }, operands: [name = ""] }) {
      const invite = await client.call("invites.create", { name, role: roleIn(role), expiry });
      if (json) return printJson(invite);
      printLine(printable(invite.link));
      return notice("The link works once, and is not shown again. They run `holdfast login`, and paste it.");
    },
  }),
  invites: listCommand("invites.list", "List the invites that have not been used", {
    ID: ({ id }) => id,
    NAME: ({ name }) => name,
    ROLE: ({ role }) => role,
    EXPIRES: ({ expires_at }) => timeLeft(expires_at),
  }),
  uninvite: removeCommand({
    summary: "Withdraw invites",
    usage: "ID…",
    flags: {},
    remove: (client, invite) => client.call("invites.revoke", { invite }),
  }),
  update: gatewayCommand({
    summary: "Change a member's role, and with it what their tokens can do",
    usage: "NAME",
    flags: {
      role: { ...ROLE, help: "Their role" },
      "platform-admin": { value: "yes|no", help: "Whether they are an admin of the gateway and all its orgs" },
      ...JSON_FLAG,
    },
    operands: [1, 1],
    async run(client, { flags: { role, "platform-admin": platform, json }, operands: [member = ""] }) {
      if (!/^(yes|no)$/.test(platform ?? (role ? "no" : "")))
        throw invalid("Give --role, or --platform-admin yes or no.");
      const platform_admin = platform === undefined ? undefined : platform === "yes";
      const updated = await client.call("members.update", { member, role: roleIn(role), platform_admin });
      return json ? printJson(updated) : printLine(printable(updated.name));
    },
  }),
  rm: removeCommand({
    summary: "Remove members, and revoke their tokens",
    usage: "NAME…",
    flags: {},
    remove: (client, member) => client.call("members.remove", { member }),
  }),
});
