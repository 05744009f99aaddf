// `holdfast mcp`: the tools, on stdin and stdout.
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import type { GatewayClient } from "../remote/client.ts";
import { checkInput } from "../remote/input.ts";
import { GATEWAY_TOOLS, type Offer, toolServer } from "./tools.ts";

export function remoteTools(client: GatewayClient): Offer {
  return {
    ...GATEWAY_TOOLS,
    invoke: async (operation, input, signal) => client.call(operation, checkInput(operation, input), { signal }),
  };
}

/** Resolves when the client has gone, or the signal aborts. */
export async function serveOnStdio(offer: Offer, signal: AbortSignal): Promise<void> {
  const served = serveStdio(() => toolServer(offer));
  await new Promise((resolve) => {
    process.stdin.once("end", resolve).once("close", resolve);
    signal.addEventListener("abort", resolve);
  });
  await served.close();
}
