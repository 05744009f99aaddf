import { randomBytes } from "node:crypto";

/** A pool gives one to each generation that runs, unless its Pod was made with one. */
export function newRouteId(): string {
  return `rt-${randomBytes(16).toString("hex")}`;
}
