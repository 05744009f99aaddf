import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { HoldfastError } from "../../../api/errors.ts";
import { joinStreams } from "../../../remote/tunnel.ts";
import { ignore } from "../../../support/async.ts";
import { errorCode, errorMessage, explained } from "../../../support/failures.ts";
import { gatewayCommand, JSON_FLAG } from "../../gateway/commands.ts";
import { parsePort } from "../../network-flags.ts";
import { printJson, printLine, warn } from "../../report.ts";
import { printTable } from "../../table.ts";
import { ONE_HOST } from "./show.ts";

const LOOPBACK = "127.0.0.1";
// Each is a WebSocket, and a gateway allows a caller only so many.
const MAX_CONNECTIONS = 512;

const ONE_PORT = { usage: "NAME PORT", operands: [2, 2] as [number, number] };
const LOCAL_FLAG = {
  local: { value: "PORT", help: "Listen here (default: the same port if free, or else any)" },
} as const;

function portIn([host = "", port = ""]: string[]): { host: string; port: number } {
  return { host, port: parsePort(port, "This command") };
}

async function listen(server: Server, port: number, orAny: boolean): Promise<number> {
  try {
    await once(server.listen(port, LOOPBACK), "listening");
    return (server.address() as AddressInfo).port;
  } catch (error) {
    if (orAny && ["EADDRINUSE", "EACCES"].includes(errorCode(error) ?? "")) return listen(server, 0, false);
    throw explained(`listen on ${LOOPBACK}:${port}`, error);
  }
}

export const ports = gatewayCommand({
  ...ONE_HOST,
  summary: "List the ports that programs on a host listen on, and their forwards",
  flags: JSON_FLAG,
  async run(client, { flags, operands: [host = ""] }) {
    const [{ items }, { forwards }] = await Promise.all([
      client.call("hosts.ports", { host }),
      client.call("hosts.get", { host }),
    ]);
    const numbers = new Set([...items, ...forwards].map(({ port }) => port).sort((a, b) => a - b));
    const all = [...numbers].map((port) => ({
      port,
      listening: items.some((item) => item.port === port),
      forward: forwards.find((each) => each.port === port) ?? null,
    }));
    if (flags.json) return printJson(all);
    const rows = all.map(({ port, listening, forward }) => {
      const from = forward ? (forward.problem ?? `${LOOPBACK}:${forward.local_port}`) : "-";
      return [String(port), listening ? "yes" : "no", from];
    });
    return printTable(["PORT", "LISTENING", "FORWARDED FROM"], rows);
  },
});

export const forward = gatewayCommand({
  ...ONE_PORT,
  summary: "From now on, lead a port of the gateway's loopback to one of a host's, and print its address",
  flags: { ...LOCAL_FLAG, ...JSON_FLAG },
  async run(client, { flags, operands }) {
    const local_port = flags.local === undefined ? undefined : parsePort(flags.local, "--local");
    const made = await client.call("hosts.forward", { ...portIn(operands), local_port });
    if (flags.json) printJson(made);
    if (made.problem) throw new HoldfastError("unavailable", made.problem);
    if (!flags.json) printLine(`${LOOPBACK}:${Number(made.local_port)}`);
  },
});

export const unforward = gatewayCommand({
  ...ONE_PORT,
  summary: "End a forward",
  flags: {},
  run: (client, { operands }) => client.call("hosts.unforward", portIn(operands)),
});

export const tunnel = gatewayCommand({
  ...ONE_PORT,
  summary: "Lead a port of your own loopback to one of a host's, until you press Ctrl-C",
  flags: LOCAL_FLAG,
  async run(client, { flags, operands }) {
    const { host, port } = portIn(operands);
    const wanted = flags.local === undefined ? port : parsePort(flags.local, "--local", 0);
    const { id } = await client.call("hosts.get", { host });
    const carry = async (socket: Socket) => {
      const left = new AbortController();
      socket.on("error", ignore).once("close", () => left.abort());
      try {
        joinStreams(socket, await client.dial({ host: id, port }, left.signal));
      } catch (error) {
        if (!left.signal.aborted) warn(errorMessage(error));
        socket.destroy();
      }
    };
    const server = createServer({ noDelay: true, allowHalfOpen: true }, carry);
    server.maxConnections = MAX_CONNECTIONS;
    printLine(`${LOOPBACK}:${await listen(server, wanted, flags.local === undefined)}`);
    await once(server, "close");
  },
});
