// One allowed connection from a box, as the parts that carry it see it.
import type { Socket } from "node:net";
import type { SecureContext } from "node:tls";
import type { NetworkEvent } from "../api/network.ts";
import type { Passage } from "../policy/verdicts.ts";

export type Decision = Pick<NetworkEvent, "verdict" | "rule"> &
  Partial<Pick<NetworkEvent, "method" | "path" | "reason" | "detail" | "protocol" | "calls">>;

export interface Tunnel {
  /** The name that the program looked up, or the IP address that it gave. */
  readonly host: string;
  readonly port: number;
  readonly program: string | null;
  /**
   * The box's end: paused, half-open and unreferenced. `end()` reaches the program as a FIN. Closing it before the
   * program has ended its own side reaches it as a reset, which may lose the last bytes.
   */
  readonly client: Socket;
  /** TLS has taken `client` over, and it is this socket that will know whether both streams ended. */
  wrappedIn(socket: Socket): void;
  /** Under the policy of the moment. */
  passage(): Passage;
  /** The same under the org's ceiling, for the host that it really leads to. Null if there is none. */
  ceiling(): Passage | null;
  /** A new half-open connection to an address that has been checked. Rejects with a HoldfastError. */
  dial(): Promise<Socket>;
  /** Whether that address is on the internet. Meaningful once `dial` has resolved. */
  isPublic(): boolean;
  /** Says how many bytes wait here for a verdict. False if the box, on all its connections, may not hold that many. */
  hold(bytes: number): boolean;
  record(decision: Decision): void;
}

export interface Carriage {
  /** The policy has changed, and the connection is still allowed: ends it if what is under way no longer is. */
  reconsider(): void;
}

export interface Certificates {
  /** What the box is shown for that host. */
  contextFor(host: string): SecureContext;
  /** The authorities that servers are checked against. */
  upstream(): SecureContext;
}

export interface BoundSecret {
  /** The variables that hold its placeholder. */
  names: string[];
  placeholder: string;
  value: string;
  /** With this, it is added to each request under that name. It has no placeholder then, and is not masked. */
  header?: string | undefined;
  /** A host is a name, a pattern or an address. Null ports or path match all. */
  places: { host: string; ports: number[] | null; path: string | null }[];
}
