import type { Abortable } from "./types.ts";

export interface ConnectOptions extends Abortable {
  /** Such as "https://holdfast.example.com". Default: HOLDFAST_URL. */
  url?: string;
  /** Default: HOLDFAST_TOKEN, or the file that HOLDFAST_TOKEN_FILE names. */
  token?: string;
  /** Only a platform admin has a choice. Default: HOLDFAST_ORG, or the token's own. */
  org?: string;
  /** As for `Runtime.open`. */
  onWarning?: (message: string) => void;
}

/** A number of ms, or a text with a unit, such as "90s" or "1h30m". */
export type Duration = number | string;

/** For a gateway. Without one they are refused. */
export interface SandboxOptions {
  /** It is removed this long after it was created: 1s to 30d. Default: the org's `sandbox_expiry`. */
  expiry?: Duration;
  /** How long it may be idle: 1m to 30d, or "none". Default: the org's `sandbox_idle`. */
  idle?: Duration;
  /** Default: "remove". One that is stopped wakes at the next exec. */
  onIdle?: "remove" | "stop";
  /** Lets the org's other members use it. */
  shared?: boolean;
}

export interface SandboxTerms {
  /** A member's name, or "workspace:" and a workspace's. */
  creator: string;
  shared: boolean;
  /** In ISO 8601. */
  expiresAt: string;
  /** Null if it may be idle for ever. */
  idleMs: number | null;
  onIdle: "remove" | "stop";
}

/** The address of a box's generation in a pool. */
export interface BoxRoute {
  /** "rt-" and 32 hex digits. It stays the same through takeovers. */
  id: string;
  /** It rises with each. 0 until the route has had an owner. */
  term: number;
  /** The owner's name. With none, the box has no network. */
  supervisor: string | null;
}
