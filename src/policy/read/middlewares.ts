// Holdfast runs none, but a file that has them is still checked, so that it is as valid here as anywhere.
import { hostMatches, hostPatternProblem, hostsCanMeet } from "../hosts.ts";
import type { ReadEndpoint } from "./endpoint.ts";
import type { Spot } from "./findings.ts";
import type { WrittenPolicy } from "./format.ts";
import { valuesOf } from "./shape.ts";

const MAX_MIDDLEWARES = 10;
const MAX_HOST_PATTERNS = 32;

export function checkMiddlewares(
  middlewares: WrittenPolicy["network_middlewares"] = [],
  endpoints: readonly ReadEndpoint[],
  at: Spot,
): void {
  if (middlewares.length > MAX_MIDDLEWARES) {
    at.error(`There are ${middlewares.length} middlewares. Keep at most ${MAX_MIDDLEWARES}.`);
    return;
  }
  const orders = new Map<number, Spot>();
  for (const [[, { order = 0, on_error, endpoints: hosts }], spot] of middlewares) {
    spot.unsupported('Holdfast runs no middlewares, so it cannot honour "network_middlewares". Remove the section.');
    if (!spot.isWhole) continue;
    const twin = orders.get(order);
    if (twin) spot.in("order").error(`${twin.field} has order ${order} too. Give each its own "order".`);
    orders.set(order, spot);
    const patterns = [...(hosts?.include ?? []), ...(hosts?.exclude ?? [])];
    if (patterns.length > MAX_HOST_PATTERNS) {
      spot.in("endpoints").error(`There are ${patterns.length} hosts here. Keep at most ${MAX_HOST_PATTERNS}.`);
      continue;
    }
    for (const [pattern, patternAt] of patterns) {
      const problem = pattern ? hostPatternProblem(pattern) : "This host is empty. Fill it in, or remove it.";
      if (problem) patternAt.error(problem);
    }
    const covers = (host: string | null) =>
      valuesOf(hosts?.include).some((pattern) => hostsCanMeet(pattern, host)) &&
      !valuesOf(hosts?.exclude).some((pattern) => host !== null && hostMatches(pattern, host));
    const unread =
      on_error !== "fail_open" && endpoints.find(({ endpoint }) => endpoint.skipTls && covers(endpoint.host));
    if (!unread) continue;
    const wayOut = 'Exclude that host, or set "on_error: fail_open".';
    spot.error(`This middleware covers ${unread.at.field}, whose "tls: skip" hides every request from it. ${wayOut}`);
  }
}
