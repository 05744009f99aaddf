import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";

/** A published port, as reached by one of its hostnames. */
export interface Destination {
  /** The workspace's, or the sandbox's. */
  id: string;
  port: number;
  isPublic: boolean;
  /** May throw a HoldfastError, whose message only members are shown. */
  dial(): Promise<Duplex>;
  /** Called for each admitted request and each piece of data, so it must be cheap, and must not throw. */
  onTraffic(): void;
  /**
   * In place of the directory. It rejects with a Refusal, or resolves to what stops it from calling `end`, which it does
   * if the visitor may stay no longer.
   */
  admit?(request: IncomingMessage, end: () => void): Promise<() => void>;
  /** What the box is told in place of localhost and the port. */
  host?: string | undefined;
  /** Whether a request's header is kept from the box. Its name is in lower case. */
  withholds?(name: string, value: string): boolean;
  /** It was reached by the gateway's own name, so no cache may keep its answer, and no browser run it. */
  isOnGatewaysName?: boolean;
}

export interface Visitor {
  tokenId: string;
}

export interface Directory {
  /** Null unless that is a live token of a member who may see the destination. */
  admit(credential: { token: string } | { tokenId: string }, destination: Destination): Promise<Visitor | null>;
  /** False if another gateway has taken that ticket. */
  spend?(ticket: string): Promise<boolean>;
  /** `end` is called if the token is revoked or the port withdrawn. Returns what stops watching. */
  watch(destination: Destination, visitor: Visitor | null, end: () => void): () => void;
}

/** Where the client believes itself to be. */
export interface Site {
  hostname: string;
  /** With the port, unless that is the scheme's own. */
  host: string;
  scheme: "http" | "https";
  origin: string;
}
