import { invalid } from "../../support/failures.ts";
import { defineGroup } from "../command.ts";
import { gatewayCommand, listCommand, removeCommand } from "../gateway/commands.ts";
import { commaSeparated } from "../network-flags.ts";
import { printJson, printLine } from "../report.ts";
import { readSecret } from "../secret-input.ts";
import { age } from "../table.ts";

// In UTF-16 a file is twice the size of its value. The gateway has the limit that counts.
const MAX_INPUT_BYTES = 256 * 1024;

export default defineGroup("List, set or remove an org's secrets, for its workspaces", {
  ls: listCommand("secrets.list", "List secrets. Their values cannot be read", {
    NAME: ({ name }) => name,
    DELIVERY: ({ hosts }) => (hosts.length > 0 ? `placeholder for ${hosts.join(", ")}` : "file"),
    VERSION: ({ version }) => String(version),
    UPDATED: ({ updated_at, updated_by }) => `${age(updated_at)} by ${updated_by}`,
    REFERENCE: ({ reference, problem }) => `${reference ?? ""}${problem ? ` (${problem})` : ""}`,
  }),
  set: gatewayCommand({
    summary: "Set a secret to what is on stdin, in running workspaces too",
    usage: "NAME",
    flags: {
      reference: {
        value: "VAULT/ITEM/FIELD",
        help: "Have the gateway's driver read the value, now and from time to time",
      },
      host: {
        value: "HOST[:PORT]",
        repeats: true,
        help: "Give workspaces a placeholder, and only this host the value",
      },
      "no-hosts": { help: "Deliver it as a file from now on, though it had hosts" },
      json: { help: "Print it as JSON, less its value" },
    },
    operands: [1, 1],
    async run(client, { flags, operands: [secret = ""] }) {
      const { reference, host, "no-hosts": isFile } = flags;
      // The name is not shown, as it may have the value in it.
      if (!/^\w+$/.test(secret)) throw invalid("Give a name alone, such as API_KEY. The value comes from stdin.");
      if (isFile && host.length > 0) throw invalid("Give --host or --no-hosts, and not both.");
      const value = reference === undefined ? await readSecret(`Value of ${secret}`, MAX_INPUT_BYTES) : undefined;
      if (value === "") throw invalid("The value is empty, so nothing was set. Give it on stdin.");
      const hosts = host.length > 0 || isFile ? commaSeparated(host) : undefined;
      const set = await client.call("secrets.set", { secret, value, reference, hosts });
      return flags.json ? printJson(set) : printLine(secret);
    },
  }),
  rm: removeCommand({
    summary: "Remove secrets that no workspace has",
    usage: "NAME…",
    flags: {},
    remove: (client, secret) => client.call("secrets.remove", { secret }),
  }),
});
