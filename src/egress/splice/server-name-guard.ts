// Keeps TLS from asking a shared server for a host other than the one that was allowed.

import { Gathered } from "../../support/gathered.ts";
import { quoted } from "../../support/text.ts";
import type { Tunnel } from "../tunnel.ts";
import { HelloReader, MAX_HELLO_BYTES } from "./client-hello.ts";
import { type Guard, isHostOf, Objection } from "./guard.ts";

const TLS_MAJOR_VERSION = 3;
const FATAL_ACCESS_DENIED_ALERT = Buffer.of(0x15, TLS_MAJOR_VERSION, 3, 0, 2, 2, 49);

/**
 * For a stream whose first byte is a type of record. If a TLS version follows, all is held until the hello has been
 * judged. If not, it may be another protocol that begins with a length, which must not be stalled, or else a hello in
 * disguise, since Go's servers take any version. Then only the chunk that would complete a wrong hello is stopped.
 */
export class ServerNameGuard implements Guard {
  readonly #tunnel: Tunnel;
  /** Null once there is no more to judge. */
  #reader: HelloReader | null = new HelloReader();
  /** Null once bytes go on as they come. */
  #held: Gathered | null = new Gathered();

  constructor(tunnel: Tunnel) {
    this.#tunnel = tunnel;
  }

  admit(chunk: Buffer): Buffer | null {
    if (!this.#reader) return chunk;
    this.#held?.add(chunk);
    const pending = this.#held?.bytes ?? chunk;
    if (pending.length > 1 && pending[1] !== TLS_MAJOR_VERSION) this.#held = null;
    const reading = this.#reader.read(chunk);
    if (reading === "incomplete") {
      if (!this.#held) return pending;
      if (pending.length > MAX_HELLO_BYTES) throw objection(`The TLS hello is longer than ${MAX_HELLO_BYTES} bytes`);
      return null;
    }
    if (typeof reading === "object") this.#judge(reading.serverNames);
    else if (reading === "malformed" || this.#held) throw objection("The TLS hello is malformed");
    this.#reader = null;
    this.#held = null;
    return pending;
  }

  end(): void {
    if (this.#held) throw objection("The TLS hello is cut short");
  }

  farewell(): Buffer {
    return FATAL_ACCESS_DENIED_ALERT;
  }

  #judge([name, ...others]: string[]): void {
    if (others.length > 0) throw objection("The TLS hello has several server names");
    if (name === undefined || isHostOf(this.#tunnel, name)) return;
    throw objection(`TLS is for ${quoted(name)}, not for ${this.#tunnel.host}`);
  }
}

function objection(detail: string): Objection {
  return new Objection("request_authority_mismatch", detail);
}
