import { printable, quoted } from "../../support/text.ts";
import { ANY_NUMBER, defineGroup } from "../command.ts";
import { gatewayCommand, JSON_FLAG, listCommand, requireConsent, YES_FLAG } from "../gateway/commands.ts";
import { settingRows, settingsChange } from "../gateway/org-settings.ts";
import { printJson, printLine, warn } from "../report.ts";
import { age, printFacts } from "../table.ts";

export default defineGroup(
  "List, create, show, set or remove a gateway's orgs",
  {
    ls: listCommand("orgs.list", "List your org, or as a platform admin every one", {
      NAME: ({ name }) => name,
      CREATED: ({ created_at }) => age(created_at),
    }),
    create: gatewayCommand({
      summary: "Make an org. Invite its first owner with `member invite NAME --role owner --org ORG`",
      usage: "NAME",
      flags: JSON_FLAG,
      operands: [1, 1],
      async run(client, { flags, operands: [name = ""] }) {
        const org = await client.call("orgs.create", { name });
        return flags.json ? printJson(org) : printLine(printable(org.name));
      },
    }),
    show: gatewayCommand({
      summary: "Show an org's settings, and how much of its quotas it uses",
      usage: "[NAME]",
      flags: JSON_FLAG,
      operands: [0, 1],
      async run(client, { flags, operands: [name = client.org] }) {
        client.org = name;
        const org = await client.call("orgs.get", {});
        return flags.json ? printJson(org) : printFacts(settingRows(org));
      },
    }),
    set: gatewayCommand({
      summary: "Change the settings that `org show` names. With no value, one has its default again",
      usage: "SETTING=VALUE…",
      flags: JSON_FLAG,
      operands: [1, ANY_NUMBER],
      async run(client, { flags, operands }) {
        const { settings } = await client.call("orgs.get", {});
        const org = await client.call("orgs.update", await settingsChange(settings, operands));
        org.warnings?.forEach(warn);
        if (flags.json) printJson(org);
      },
    }),
    strays: gatewayCommand({
      summary: "List the folders of an org's boxes that have no record. The gateway never deletes those",
      usage: "",
      flags: JSON_FLAG,
      operands: [0, 0],
      async run(client, { flags }) {
        const { folders } = await client.call("orgs.strays", {});
        if (flags.json) printJson(folders);
        else for (const folder of folders) printLine(printable(folder));
      },
    }),
    rm: gatewayCommand({
      summary: "Remove an org that has no boxes or volumes",
      usage: "NAME",
      flags: YES_FLAG,
      operands: [1, 1],
      async run(client, { flags, operands: [name = ""] }) {
        client.org = name;
        await client.call("orgs.get", {});
        await requireConsent(`Remove org ${quoted(name)}, with its members, secrets and images?`, flags);
        await client.call("orgs.remove", {});
        printLine(printable(name));
      },
    }),
  },
  { inspect: "show" },
);
