// What looks at the client's side of a spliced connection.
import type { DenialCode } from "../../api/network.ts";
import { canonicalHost } from "../../policy/hosts.ts";
import type { Denial } from "../../policy/verdicts.ts";
import { Refusal, type Subject } from "../http/refusal.ts";
import type { Tunnel } from "../tunnel.ts";

/** The first two methods throw an Objection to end the connection. */
export interface Guard {
  /** What may go on to the server now, or null while it is held. */
  admit(chunk: Buffer): Buffer | null;
  /** The client has ended its side. */
  end(): void;
  /** The server has sent this. */
  hear?(chunk: Buffer): void;
  /** The last bytes for a client that is refused. Null if it can only be reset. */
  farewell(denial: Denial, request?: Subject): Buffer | null;
  release?(): void;
}

export class Objection extends Refusal {
  readonly request: Subject | undefined;

  constructor(reason: DenialCode, detail: string, request?: Subject) {
    super(reason, detail);
    this.request = request;
  }
}

export function isHostOf(tunnel: Tunnel, name: string): boolean {
  const [wanted, given] = [tunnel.host, name].map((host) => canonicalHost(host.replace(/\.$/, "")));
  return given === wanted;
}
