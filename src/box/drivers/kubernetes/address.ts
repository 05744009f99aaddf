// A box in a Pod, as a process sees it that has only its address.
import type { Socket } from "node:net";
import { connect, createSecureContext, type SecureContext } from "node:tls";
import { HoldfastError } from "../../../api/errors.ts";
import { PROTOCOL_VERSION, Request, Right } from "../../../keeper/protocol.ts";
import { HEADER_BYTES, Writer } from "../../../keeper/wire.ts";
import { ignore, within } from "../../../support/async.ts";
import { errorCode, errorMessage } from "../../../support/failures.ts";
import type { PodAddress } from "../../driver.ts";
import { certifiedName, Port } from "./names.ts";

// A packet that is lost is sent again after 1 s, and after 3.
const DIAL_PATIENCE_MS = 5000;
// So that a node which has died is noticed.
const KEEPALIVE_MS = 15_000;
const ALL_RIGHTS = Object.values(Right).reduce((all: number, right) => all | right, 0);
const WELCOME_BYTES = HEADER_BYTES + 8;

function unreachable(why: string): HoldfastError {
  return new HoldfastError("unavailable", `Its Pod cannot be reached: ${why}.`);
}

/** Whether a Pod's node was there to say that its door is not. */
export function isShut(error: unknown): boolean {
  return /ECONNREFUSED|ECONNRESET/.test(errorMessage(error));
}

/** Resolves to false if the stream ends first. */
function welcomed(socket: Socket): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (isWelcome: boolean) => {
      socket.off("readable", read).off("end", refuse).off("close", refuse);
      resolve(isWelcome);
    };
    const refuse = () => settle(false);
    const read = () => {
      const bytes: Buffer | null = socket.read(WELCOME_BYTES);
      if (bytes) settle(bytes.length === WELCOME_BYTES);
    };
    socket.on("readable", read).on("end", refuse).on("close", refuse);
  });
}

export class Door {
  readonly address: PodAddress;
  readonly #context: SecureContext;

  constructor(address: PodAddress) {
    const { ca, cert, key } = address;
    this.address = address;
    this.#context = createSecureContext({ ca, cert, key, minVersion: "TLSv1.3" });
  }

  async open(port: number): Promise<Socket> {
    const { host, route } = this.address;
    const socket = connect({ host, port, servername: certifiedName(route, "door"), secureContext: this.#context });
    socket.setNoDelay().setKeepAlive(true, KEEPALIVE_MS).on("error", ignore);
    const opening = new Promise((resolve, reject) => socket.once("secureConnect", resolve).once("error", reject));
    const failure = await within(
      DIAL_PATIENCE_MS,
      opening.then(
        () => null,
        (error) => errorCode(error) ?? errorMessage(error),
      ),
    );
    if (failure === null) return socket;
    socket.destroy();
    throw unreachable(failure ?? "it does not answer");
  }

  /**
   * Null if no keeper is behind the door, which only a greeting can tell. This one keeps every right, so the caller's
   * own is the one that counts.
   */
  async dialKeeper(): Promise<Socket | null> {
    const socket = await this.open(Port.keeper);
    socket.write(new Writer().u32(PROTOCOL_VERSION).u32(ALL_RIGHTS).frame(0, Request.hello));
    const isWelcome = await within(DIAL_PATIENCE_MS, welcomed(socket));
    if (isWelcome) return socket;
    socket.destroy();
    if (isWelcome === undefined) throw unreachable("its keeper does not answer");
    return null;
  }
}
