// A terminal's id is too long to type, so its name will do, or the part after "@@".
import type { GatewayClient } from "../../../remote/client.ts";
import { invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import type { Command, Flags } from "../../command.ts";
import { type GatewayDefinition, gatewayCommand } from "../../gateway/commands.ts";

export const ONE_TERMINAL = { usage: "ID", operands: [1, 1] as [number, number] };

/** What matches nothing is left for the gateway to refuse. */
async function idOf(client: GatewayClient, wanted: string): Promise<string> {
  if (wanted.includes("@@")) return wanted;
  const { items } = await client.call("terminals.list", {});
  const [found, another] = items.filter(({ id, name }) => name === wanted || id.endsWith(`@@${wanted}`));
  if (!found || !another) return found?.id ?? wanted;
  throw invalid(`Both ${quoted(found.id)} and ${quoted(another.id)} go by ${quoted(wanted)}. Give one of the ids.`);
}

/** Its first operand is a terminal, and reaches `run` as a whole id. */
export function terminalCommand<const F extends Flags>(definition: GatewayDefinition<F>): Command {
  return gatewayCommand({
    ...definition,
    async run(client, { operands: [wanted = "", ...others], ...invocation }) {
      return definition.run(client, { ...invocation, operands: [await idOf(client, wanted), ...others] });
    },
  });
}
