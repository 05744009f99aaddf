// The gateway's end of one member's assignment stream.
import type { WebSocket } from "ws";
import {
  type Beat,
  type FromMember,
  type Hello,
  type RouteEvents,
  readFromMember,
  send,
  vantage,
} from "../../pool/messages.ts";
import { type Loss, MAX_ROUTES_PER_MEMBER } from "../../pool/placement.ts";
import { assignmentsOf, detach, endLease, enrol, renew, type Seat } from "../../pool/roster.ts";
import { recordEvents } from "../../store/pods.ts";
import { coalesced, ignore } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { log, logFailure } from "../../support/log.ts";
import { hashOf } from "../access/tokens.ts";
import type { Gateway } from "../gateway.ts";
import { briefFor } from "./briefs.ts";
import type { Pool } from "./pool.ts";

// A member that has this much unread is frozen, and is told everything afresh when it attaches again.
const MAX_UNSENT_BYTES = 128 * 1024 * 1024;
const ID_CHARACTERS = 16;
const ELSEWHERE = "A supervisor must run on the machine that has the boxes, as the same user as the gateway.";
const NOT_IN_CLUSTER = "This gateway's boxes are Pods. Run the supervisor in its cluster, with --kubernetes.";
// While the database is this far behind, more are dropped.
const MAX_UNWRITTEN_BYTES = 32 * 1024 * 1024;

export class Attachment {
  /** Sends the member its assignments, as they are now. */
  readonly refresh = coalesced(() => this.#orHangUp(this.#sendAssignments()));
  readonly #gateway: Gateway;
  readonly #pool: Pool;
  readonly #socket: WebSocket;
  readonly #tokenId: string;
  readonly #silence: NodeJS.Timeout;
  readonly #renew = coalesced(() => this.#orHangUp(this.#answerBeat()));
  readonly #recover = coalesced(() => this.#answerLosses().catch((error) => this.#note(error)));
  readonly #writeEvents = coalesced(() => this.#writeEventsNow());
  #seat: Seat | undefined;
  #isGreeted = false;
  #isLeaving = false;
  #beat: Beat | undefined;
  #losses: Loss[] = [];
  #briefsWaiting = 0;
  #unwritten = { bytes: 0, byRoute: new Map<string, object[]>() };

  /** `tokenId` is that of the pool's credential that it came with. */
  constructor(gateway: Gateway, pool: Pool, socket: WebSocket, tokenId: string) {
    [this.#gateway, this.#pool, this.#socket, this.#tokenId] = [gateway, pool, socket, tokenId];
    this.#silence = setTimeout(() => this.close(), 2 * pool.leaseMs);
    socket.on("error", ignore).on("message", (data: Buffer) => this.#hear(readFromMember(data), data.length));
    socket.once("close", () => {
      clearTimeout(this.#silence);
      this.#detach();
    });
  }

  close(): void {
    this.#socket.terminate();
  }

  #detach(): void {
    if (this.#seat) detach(this.#pool.database, this.#seat).catch(ignore);
  }

  #hear(message: FromMember | undefined, bytes: number): void {
    if (!this.#seat) {
      if (message?.type === "hello" && !this.#isGreeted) void this.#orHangUp(this.#welcome(message));
      else this.close();
    } else if (message?.type === "beat") {
      this.#silence.refresh();
      this.#beat = message;
      void this.#renew();
    } else if (message?.type === "brief") {
      void this.#brief(this.#seat, message);
    } else if (message?.type === "events") {
      this.#takeEvents(message.events, bytes);
    } else if (message?.type === "left") {
      void this.#orHangUp(endLease(this.#pool.database, this.#seat).then(() => this.close()));
    }
  }

  /** A member that hears nothing goes to another gateway, which may be better off. */
  #orHangUp(work: Promise<void>): Promise<void> {
    return work.catch((error) => {
      this.#note(error);
      this.close();
    });
  }

  /** The pool logs the database's absence, once. */
  #note(error: unknown): void {
    if (errorCode(error) !== "unavailable" && !this.#gateway.closing.aborted) logFailure("attachment_failed", error);
  }

  async #welcome({ key, name, link, is_leaving, ...hello }: Hello): Promise<void> {
    const { database, leaseMs } = this.#pool;
    this.#isGreeted = true;
    const isInCluster = !!this.#gateway.cluster;
    if (hello.vantage !== vantage(isInCluster)) {
      send(this.#socket, { type: "refused", message: isInCluster ? NOT_IN_CLUSTER : ELSEWHERE });
      return this.#socket.close();
    }
    const seat = { id: hashOf(key).slice(0, ID_CHARACTERS), link };
    const applicant = { ...seat, name, token_id: this.#tokenId, gateway: this.#gateway.name };
    if (!(await enrol(database, applicant, is_leaving, leaseMs))) return this.close();
    [this.#seat, this.#isLeaving] = [seat, is_leaving];
    if (this.#socket.readyState !== this.#socket.OPEN) return this.#detach();
    send(this.#socket, { type: "welcome", id: seat.id, lease_ms: leaseMs });
    log("info", "member_attached", { member: name, member_id: seat.id });
    // Routes may have been waiting for it.
    await Promise.all([this.refresh(), this.#pool.place()]);
  }

  async #answerBeat(): Promise<void> {
    const [seat, beat] = [this.#seat, this.#beat];
    if (!seat || !beat) return;
    const revision = await renew(this.#pool.database, seat, beat, this.#pool.leaseMs);
    if (revision === undefined) return this.close();
    send(this.#socket, { type: "renewed" });
    if (beat.is_leaving && !this.#isLeaving) void this.#pool.place().then(this.refresh);
    else if (revision !== beat.revision) void this.refresh();
    [this.#isLeaving, this.#losses] = [beat.is_leaving, beat.losses];
    if (beat.losses.length > 0) void this.#recover();
  }

  async #answerLosses(): Promise<void> {
    if (!this.#seat) return;
    await this.#pool.recover(this.#seat.id, this.#losses);
    await this.refresh();
  }

  #takeEvents(events: RouteEvents, bytes: number): void {
    const unwritten = this.#unwritten;
    if (unwritten.bytes > MAX_UNWRITTEN_BYTES) return;
    unwritten.bytes += bytes;
    for (const [route, some] of Object.entries(events))
      unwritten.byRoute.set(route, (unwritten.byRoute.get(route) ?? []).concat(some));
    void this.#writeEvents();
  }

  /** A route is known only to its owners, and one that has handed it over still has its connections to tell of. */
  async #writeEventsNow(): Promise<void> {
    const { byRoute } = this.#unwritten;
    this.#unwritten = { bytes: 0, byRoute: new Map() };
    for (const [route, events] of byRoute)
      await recordEvents(this.#gateway.database, route, events).catch((error) => this.#note(error));
  }

  async #sendAssignments(): Promise<void> {
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) return this.close();
    if (this.#seat) send(this.#socket, await assignmentsOf(this.#pool.database, this.#seat.id));
  }

  async #brief(seat: Seat, { id, route }: { id: number; route: string }): Promise<void> {
    if (++this.#briefsWaiting > 2 * MAX_ROUTES_PER_MEMBER) return this.close();
    const onLane = { ...this.#gateway, database: this.#pool.database };
    await this.#pool.briefs.pass(async () => {
      if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) this.close();
      if (this.#socket.readyState !== this.#socket.OPEN) return;
      const brief = await briefFor(onLane, seat.id, route).catch((error) => this.#note(error));
      // A route's end raises no revision, so the member may not know of it.
      if (brief === null) void this.refresh();
      send(this.#socket, { type: "brief", id, brief: brief ?? null });
    });
    this.#briefsWaiting--;
  }
}
