/** Stable names for what went wrong. Later releases may add to them. */
export type ErrorCode =
  /** An argument or option is wrong. */
  | "invalid_argument"
  /** The request is well formed, but this release or this machine cannot do it. */
  | "unsupported"
  /** No such box, process or file. */
  | "not_found"
  | "already_exists"
  | "permission_denied"
  /** A gateway was given no token, or one that it does not accept. */
  | "unauthenticated"
  /** The box must be running for this, and is not. */
  | "not_running"
  /** The box must be stopped for this, and is not. */
  | "running"
  /** The generation that this handle was bound to has ended. */
  | "spent"
  /** An image or volume cannot be removed while a box uses it. */
  | "in_use"
  /** The real files have changed since the box was created, so its changes were not applied. */
  | "conflict"
  | "boot_failed"
  /** A command run with `check` did not succeed; see `result`. */
  | "command_failed"
  | "limit_exceeded"
  /** Too many requests to a gateway for now. */
  | "rate_limited"
  /** The box cannot be reached or observed for now. Nothing is known to be lost. */
  | "unavailable"
  /** The runtime has been closed, or the process detached from. */
  | "closed"
  /** Stored state cannot be read. */
  | "corrupt"
  /** A keeper said something that makes no sense. */
  | "protocol"
  /** Any other failure of a file or system call. */
  | "io"
  /** A fault of a gateway's own. Its log has the cause. */
  | "internal";

export interface RunResult {
  /** 128 + n if signal n ended the command. */
  exitCode: number;
  signal: string | null;
  timedOut: boolean;
  /** Whether a memory limit ended it. */
  oom: boolean;
  stdout: string;
  stderr: string;
  /** Whether output is missing: the middle of a stream that passed `maxOutputBytes`, or what a killed keeper held. */
  truncated: boolean;
  durationMs: number;
}

/** Every failure that Holdfast expects. The message names the thing, its state and the way out. */
export class HoldfastError extends Error {
  override readonly name = "HoldfastError";
  readonly code: ErrorCode;
  /** Present when `code` is "command_failed". */
  readonly result?: RunResult;

  constructor(code: ErrorCode, message: string, details: { cause?: unknown; result?: RunResult } = {}) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.code = code;
    if (details.result) this.result = details.result;
  }

  /** The package is built as more than one bundle, and each has its own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: for a subclass, `this` is that subclass
    if (this !== HoldfastError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return value instanceof Error && value.name === "HoldfastError";
  }
}
