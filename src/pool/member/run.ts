// Puts a member together, with its probes, and runs it until it has left.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { abortable, ignore } from "../../support/async.ts";
import { log, logged } from "../../support/log.ts";
import { listen } from "../../support/sockets.ts";
import { hostAndPort } from "../../support/text.ts";
import { openApiDoor } from "./api-door.ts";
import type { MemberConfig } from "./config.ts";
import { Member } from "./member.ts";
import { warmUp } from "./warm-up.ts";

const MAX_PROBE_CONNECTIONS = 64;

function metricsOf({ uplink, routes, openConnections }: Member): string {
  const gauges = [
    ["attached", "Whether a gateway has this member", uplink.gateway ? 1 : 0],
    ["routes", "Routes that it serves", routes],
    ["connections", "Connections that it carries", openConnections],
    ["resident_memory_bytes", "Its own memory", process.memoryUsage.rss()],
  ] as const;
  return gauges
    .map(([name, help, value]) => [`holdfast_supervisor_${name}`, help, value])
    .map(([name, help, value]) => `# HELP ${name} ${help}\n# TYPE ${name} gauge\n${name} ${value}\n`)
    .join("");
}

function pageOf(member: Member, path: string | undefined): [status: number, text: string] {
  if (path === "/healthz") return [200, "ok\n"];
  if (path === "/metrics") return [200, metricsOf(member)];
  if (path !== "/readyz") return [404, "A supervisor has /healthz, /readyz and /metrics.\n"];
  return member.isLeaving ? [503, "leaving\n"] : member.uplink.gateway ? [200, "ok\n"] : [503, "not attached\n"];
}

/** Resolves once `signal` has aborted or the member has been drained, and it has left. */
export async function runMember(config: MemberConfig, signal: AbortSignal): Promise<void> {
  const member: Member = new Member(config, await openApiDoor(config, () => member.uplink.gateway));
  const probes = createServer(({ url }: IncomingMessage, response: ServerResponse) => {
    const [status, text] = pageOf(member, url?.split("?")[0]);
    response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(text);
  });
  probes.maxConnections = MAX_PROBE_CONNECTIONS;
  await listen(probes, config.listen, hostAndPort(config.listen.host, config.listen.port));
  const { address, port } = probes.address() as AddressInfo;
  log("info", "listening", { name: config.name, address: hostAndPort(address, port), pid: process.pid });
  // One box's trouble must not cut every other's connections. Each decision is made before a byte is passed on.
  process.on("uncaughtException", logged("fault"));

  warmUp();
  const attending = member.uplink.run();
  await abortable(member.drained, signal).catch(ignore);
  await member.leave();
  member.uplink.close();
  await attending;
  probes.close();
}
