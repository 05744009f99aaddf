// Keeps one host's link up, watched or not. Nothing here is shared with another host.
import { EventEmitter, once, setMaxListeners } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import { HoldfastError } from "../api/errors.ts";
import { LinkLost } from "../keeper/connection.ts";
import { abortable, deferred, ignore, within } from "../support/async.ts";
import { errorCode, errorMessage } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { type Access, type OfferedKey, Rebuff } from "./access.ts";
import { plainCommand } from "./commands.ts";
import { type Link, openLink } from "./relay/link.ts";
import type { RelayAddress } from "./relay/script.ts";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 4000;
// A link that keeps dropping as soon as it is made is tried a little less eagerly each time.
const STEADY_LINK_MS = 10_000;
const FLAP_GROWTH = 1.1;
// A server may ban an address whose logins keep failing.
const REBUFFED_PAUSE_MS = 5 * 60_000;
// A call that comes just after the gateway's start, or a cut, waits this long for the link.
const CALL_PATIENCE_MS = 5000;

export interface HostState {
  status: "connecting" | "connected" | Rebuff["status"];
  since: number;
  problem: string | null;
  offered: OfferedKey | null;
}

export interface HostSettings {
  name: string;
  access: Access;
  address: RelayAddress;
  /** Null for ever. */
  graceMs: number | null;
  /** Called before anything is started over a link. The folder must be stored by the time that it resolves. */
  onLink(link: Link): Promise<void>;
}

/** It emits "change" with each new state. */
export class Host extends EventEmitter {
  readonly name: string;
  state: HostState = { status: "connecting", since: Date.now(), problem: null, offered: null };
  readonly #settings: HostSettings;
  readonly #closing = new AbortController();
  #link: Link | undefined;
  #hurry = new AbortController();
  #nextTry = deferred<void>();
  #thisTry: Promise<void> | undefined;

  constructor(settings: HostSettings) {
    super();
    setMaxListeners(0, this, this.#closing.signal);
    this.name = settings.name;
    this.#settings = settings;
    void this.#keepLinked();
  }

  get #openLink(): Link | undefined {
    return this.#link?.connection.isOpen ? this.#link : undefined;
  }

  /** It waits through any outage. */
  async awaitLink(signal: AbortSignal): Promise<Link> {
    for (;;) {
      if (this.#openLink) return this.#openLink;
      await once(this, "change", { signal });
    }
  }

  /** For a call, which is refused if the host is away. */
  async link(): Promise<Link> {
    const { status, since } = this.state;
    const isPassing = status === "connecting" || status === "connected" || Date.now() - since < CALL_PATIENCE_MS;
    if (!this.#openLink && isPassing) await this.awaitLink(AbortSignal.timeout(CALL_PATIENCE_MS)).catch(ignore);
    if (this.#openLink) return this.#openLink;
    throw this.awayError();
  }

  awayError(): HoldfastError {
    const why = this.state.problem ?? "Try again in a moment.";
    return new HoldfastError("unavailable", `Host ${quoted(this.name)} is not connected. ${why}`);
  }

  /** A second one, with a TCP connection and queues of its own. It ends with the host. */
  openBulkLink(): Promise<Link> {
    return openLink(this.#settings.access, "bulk", this.#settings.address, this.#closing.signal);
  }

  /** Resolves when the host is connected, or the try that is under way is over. */
  async settled(): Promise<void> {
    await this.#thisTry;
  }

  /** Resolves when the host is connected, or a try that began after this call is over. */
  async retry(): Promise<void> {
    await this.#thisTry;
    if (this.#openLink || this.#closing.signal.aborted) return;
    const next = this.#nextTry.promise;
    this.#hurry.abort();
    await next;
  }

  /** It holds from the next link, if there is none now. */
  setGrace(graceMs: number | null): Promise<void> {
    if (graceMs === this.#settings.graceMs) return Promise.resolve();
    this.#settings.graceMs = graceMs;
    return Promise.resolve(this.#openLink?.connection.linger(graceMs ?? 0)).catch(ignore);
  }

  /** Drops the link, so that whether it is allowed is decided afresh. */
  relink(): void {
    void this.settled().then(() => {
      this.#link?.connection.close();
      this.#hurry.abort();
    });
  }

  /** Has the relay hang up on all of its terminals as soon as it has no client, if it can be reached. */
  async dismissRelay(): Promise<void> {
    await within(CALL_PATIENCE_MS, this.setGrace(1));
  }

  /** No terminal ends for it. */
  close(): void {
    this.#closing.abort();
    this.relink();
  }

  #enter(status: HostState["status"], problem: string | null = null, offered: OfferedKey | null = null): void {
    this.state = { status, problem, offered, since: status === this.state.status ? this.state.since : Date.now() };
    this.emit("change");
  }

  async #keepLinked(): Promise<void> {
    const { signal } = this.#closing;
    let flaps = 0;
    for (let pauseMs = FIRST_PAUSE_MS; !signal.aborted; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      const thisTry = this.#nextTry;
      [this.#thisTry, this.#nextTry, this.#hurry] = [thisTry.promise, deferred(), new AbortController()];
      try {
        const link = await this.#connect();
        const linkedAt = Date.now();
        this.#link = link;
        this.#enter("connected");
        thisTry.resolve();
        this.#enter("disconnected", await link.lost);
        flaps = Date.now() - linkedAt < STEADY_LINK_MS ? flaps + 1 : 0;
        pauseMs = Math.min(FIRST_PAUSE_MS * FLAP_GROWTH ** flaps, LONGEST_PAUSE_MS);
      } catch (error) {
        if (error instanceof Rebuff) this.#enter(error.status, error.message, error.offered);
        else this.#enter("disconnected", errorMessage(error));
        if (error instanceof Rebuff || errorCode(error) === "permission_denied") pauseMs = REBUFFED_PAUSE_MS;
        thisTry.resolve();
      }
      await pause(pauseMs * (0.75 + Math.random() / 2), null, { signal: this.#hurry.signal }).catch(ignore);
    }
    this.#nextTry.resolve();
  }

  async #connect(): Promise<Link> {
    const settings = this.#settings;
    const link = await openLink(settings.access, "terminals", settings.address, this.#closing.signal);
    const { connection } = link;
    try {
      // With no command, a start only lets a new relay take others.
      const greeted = [connection.start(plainCommand({}, [])), connection.linger(settings.graceMs ?? 0)];
      await abortable(Promise.all([...greeted, settings.onLink(link)]), this.#closing.signal);
      settings.address.folder = link.folder;
      return link;
    } catch (error) {
      connection.close();
      throw error instanceof LinkLost ? new HoldfastError("unavailable", await link.lost) : error;
    }
  }
}
