import { shellWord } from "../../support/text.ts";
import { defineGroup } from "../command.ts";
import { gatewayCommand, JSON_FLAG } from "../gateway/commands.ts";
import { printJson, printLine } from "../report.ts";

// The SDK's own is 200, past which even a kill waits. This is past the gateway's limit, which refuses at once.
const MAX_STREAMS = 8192;

export default defineGroup("Run code that was written for E2B's SDK on a gateway", {
  env: gatewayCommand({
    summary: 'Print the variables that point the SDK at your gateway, for `eval "$(holdfast e2b env)"`',
    usage: "",
    flags: JSON_FLAG,
    operands: [0, 0],
    async run(client, { flags }) {
      const { key, domain } = await client.call("tokens.e2bKey", {});
      const variables = {
        E2B_API_KEY: key,
        E2B_API_URL: client.url,
        E2B_SANDBOX_URL: client.url,
        E2B_VOLUME_API_URL: client.url,
        E2B_DOMAIN: domain,
        E2B_ENVD_RPC_CONNECTIONS: String(MAX_STREAMS),
      };
      if (flags.json) return printJson(variables);
      for (const [name, value] of Object.entries(variables)) printLine(`export ${name}=${shellWord(value)}`);
    },
  }),
});
