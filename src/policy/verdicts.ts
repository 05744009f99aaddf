// What the deciding functions are asked, and what they answer.
import type { DenialCode, NetworkCall } from "../api/network.ts";
import type { Endpoint, Protocol } from "./model.ts";

export interface Program {
  /** As the kernel gives it, in the box. */
  path: string;
  /** Another file was pinned at that path, so only `/**` matches it. */
  changed: boolean;
}

export interface Attempt {
  /** A name in lower case, or an IP address without brackets. */
  host: string;
  port: number;
  /** The program that connects, and then its ancestors. Empty if it could not be told: only `/**` matches that. */
  programs: readonly Program[];
}

export interface Allowance {
  verdict: "allow";
  /** The entry's key; the first in alphabetical order, if several allow it. */
  rule: string;
}

export interface Denial {
  /** What is only audited goes ahead. */
  verdict: "deny" | "audit";
  rule: string | null;
  reason: DenialCode;
  /** One sentence, such as "POST /x not permitted by policy". */
  detail: string;
}

export interface Match {
  key: string;
  endpoint: Endpoint;
}

/** An allowed connection. */
export interface Passage extends Allowance {
  attempt: Attempt;
  /** Every endpoint with that host and port, in every entry that has the program. */
  matches: Match[];
  inspected: boolean;
  /** Positions in `attempt.programs` of those that were matched by something other than `/**`. */
  listed: number[];
}

export interface RequestHead {
  method: string;
  /** As on the request line. */
  target: string;
  /** Names are in lower case. */
  headers: Readonly<Record<string, string | string[] | undefined>>;
}

/** A request whose target is sound, and which has been given to one endpoint. It is yet to be judged. */
export interface Routed {
  verdict: "routed";
  passage: Passage;
  head: RequestHead;
  /** Canonical: this is both judged and sent. */
  path: string;
  /** Untouched, with its "?"; or empty. */
  query: string;
  /** The endpoint whose settings apply. Null on a passage that is not inspected, where every request passes. */
  endpoint: Endpoint | null;
  protocol: Protocol | null;
  /** If not null, the verdict needs the whole body, and one that is longer than this is refused. */
  maxBodyBytes: number | null;
  /** For a WebSocket upgrade: whether the client's messages have to be judged one by one. */
  judgesMessages: boolean;
}

export type RequestVerdict = (Allowance | Denial) & { calls?: NetworkCall[] };
