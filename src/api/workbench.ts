// What is said on the workbench's WebSocket. Texts are these, as JSON. A binary message is a channel's number, in four
// bytes with the lowest first, and then a terminal's output or its input. Unknown types and fields are ignored.
import type { ErrorCode } from "./errors.ts";
import type { HostView, TerminalView } from "./operations/all.ts";

export const WORKBENCH_VERSION = 1;
export const WORKBENCH_PROTOCOL = "holdfast";
/** A browser sends its session's proof in this header, and on a WebSocket as a second subprotocol that starts so. */
export const PROOF_HEADER = "x-holdfast-proof";
export const PROOF_PROTOCOL_PREFIX = "proof.";
export const CHANNEL_BYTES = 4;
/** Each end hears from the gateway at least this often, and may give a link up after three silences. */
export const BEAT_MS = 3000;
/** A longer paste is sent in pieces. */
export const MAX_INPUT_MESSAGE_BYTES = 64 * 1024;

export type ClientMessage =
  /**
   * The client chooses the channel, from 1 up, and uses none twice. It is answered with `refused`, or with `screen` as
   * soon as the gateway has reached the terminal since its own start.
   */
  | { type: "watch"; channel: number; terminal: string }
  | { type: "unwatch"; channel: number }
  /**
   * That many more bytes of the channel's output have been drawn. A client that falls behind is sent no more until it
   * has drawn all that it has, and then a new `screen`.
   */
  | { type: "drawn"; channel: number; bytes: number }
  /** The last client to ask has its way. */
  | { type: "resize"; channel: number; cols: number; rows: number }
  /** It clears the terminal's `attention`. */
  | { type: "seen"; channel: number }
  /** As "#rrggbb". The gateway answers programs' queries with them. */
  | { type: "colors"; foreground: string; background: string };

export type Subject = "hosts" | "terminals" | "layout" | "repositories" | "worktrees";

export type GatewayMessage =
  /** First. Changes before it were not told, so list things after it. */
  | { type: "hello"; version: number }
  | { type: "beat" }
  /** Reset the terminal, at this size. The next output paints all of it. No output has a query in it. */
  | { type: "screen"; channel: number; cols: number; rows: number }
  /** The output after it is for this size. */
  | { type: "size"; channel: number; cols: number; rows: number }
  /** With `ended`, the channel is over. Otherwise only what was typed or asked has been dropped. */
  | { type: "refused"; channel: number; ended: boolean; error: { code: ErrorCode; message: string } }
  /** For any that the caller may see, watched or not, when it changes. */
  | { type: "terminal"; terminal: TerminalView }
  | { type: "host"; host: HostView }
  /** Some have come or gone: list them again. */
  | { type: "changed"; subject: Subject };
