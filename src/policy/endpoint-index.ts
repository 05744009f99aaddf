// Finds the endpoints for a host and port in a time that does not grow with their number.
import { canonicalHost, hostMatches, isHostPattern } from "./hosts.ts";
import { obtain } from "./memo.ts";
import type { Endpoint } from "./model.ts";

const ANY_HOST = "*";
const ANY_PORT = "*";

/** Where a pattern has fixed text: for each label, null if that is all of it, or else how much at either end. */
type Shape = ({ start: number; end: number } | null)[];

function shapeOf(labels: string[]): Shape {
  return labels.map((label) =>
    isHostPattern(label) ? { start: label.indexOf("*"), end: label.length - 1 - label.lastIndexOf("*") } : null,
  );
}

/** What the shape fixes of the last labels. It is the same for a pattern and for every name that it matches. */
function outline(shape: Shape, labels: string[]): string {
  const kept = labels.slice(-shape.length).map((label, index) => {
    const ends = shape[index];
    return ends ? `${label.slice(0, ends.start)}*${label.slice(label.length - ends.end)}` : label;
  });
  return kept.join(".");
}

export class EndpointIndex<T extends { endpoint: Endpoint }> {
  /** By port, and by exact host or outline. */
  readonly #items = new Map<string, T[]>();
  /** Even a large policy has only a few. */
  readonly #shapes = new Map<string, Shape>();

  add(item: T): void {
    const host = this.#hostKey(item.endpoint.host);
    for (const port of item.endpoint.ports ?? [ANY_PORT]) obtain(this.#items, `${port} ${host}`, () => []).push(item);
  }

  /** In no particular order. */
  find(host: string, port: number): T[] {
    const name = canonicalHost(host);
    const labels = name.split(".");
    const hostKeys = [name, ANY_HOST, ...Array.from(this.#shapes.values(), (shape) => outline(shape, labels))];
    const candidates = new Set<T>();
    for (const hostKey of hostKeys) {
      for (const portKey of [port, ANY_PORT]) {
        for (const item of this.#items.get(`${portKey} ${hostKey}`) ?? []) candidates.add(item);
      }
    }
    return [...candidates].filter(({ endpoint }) => hostMatches(endpoint.host, name));
  }

  #hostKey(host: string | null): string {
    if (host === null) return ANY_HOST;
    if (!isHostPattern(host)) return canonicalHost(host);
    const labels = host.toLowerCase().split(".");
    const shape = shapeOf(labels);
    this.#shapes.set(JSON.stringify(shape), shape);
    return outline(shape, labels);
  }
}
