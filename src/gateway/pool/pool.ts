// One gateway's part in the pool. Every gateway does all of this, and the database decides whose word counts.
import type { WebSocket } from "ws";
import { HoldfastError } from "../../api/errors.ts";
import { BOXES_AT_ONCE } from "../../box/registry.ts";
import { LOOKS_PER_LEASE, Witness } from "../../pool/leases.ts";
import { type Loss, MAX_ROUTES_PER_MEMBER, mustYield, standingOf } from "../../pool/placement.ts";
import { loads, survey } from "../../pool/roster.ts";
import * as routes from "../../pool/routes.ts";
import { unguarded } from "../../store/postgres.ts";
import type { Queries } from "../../store/tables.ts";
import { coalesced, Gate, ignore, mapLimited, sleep, Turns, within } from "../../support/async.ts";
import { log, logFailure } from "../../support/log.ts";
import type { Gateway } from "../gateway.ts";
import { Attachment } from "./attachment.ts";
import { fence, isRunning } from "./keepers.ts";

// After an outage. A member tries every gateway ten times a second, so most of this is for a loaded machine.
const AMNESTY_LEASES = 3;
const ACKNOWLEDGEMENT_POLL_MS = 10;
// Half of its connections, so that the rest are there for leases.
const BRIEFS_AT_ONCE = 4;

export class Pool {
  /** Its own connections, if there is a server. */
  readonly database: Queries;
  readonly leaseMs: number;
  readonly witness: Witness;
  readonly briefs = new Gate(BRIEFS_AT_ONCE);
  readonly #gateway: Gateway;
  readonly #attachments = new Set<Attachment>();
  /** So that at most one of its connections ever waits for the pool's lock. */
  readonly #turns = new Turns();
  readonly #place = coalesced(() => this.#placeNow().catch((error) => this.#fail(error)));
  readonly #readTokens = coalesced(() => this.database.selectFrom("pool_tokens").select(["id", "hash"]).execute());
  #timer: NodeJS.Timeout | undefined;
  /** After a start or an outage, an amendment may have been committed that nobody has been told of. */
  #owesRevision = true;
  #isFailing = false;

  constructor(gateway: Gateway, database: Queries, leaseMs: number) {
    this.#gateway = gateway;
    this.database = database;
    this.leaseMs = leaseMs;
    this.witness = new Witness(leaseMs, AMNESTY_LEASES * leaseMs);
  }

  start(): void {
    const round = async () => {
      const nextEndMs = await this.#look().catch((error) => {
        this.witness.fail();
        this.#owesRevision = true;
        this.#fail(error);
        return this.leaseMs;
      });
      if (this.#gateway.closing.aborted) return;
      this.#timer = setTimeout(round, Math.min(this.leaseMs / LOOKS_PER_LEASE, nextEndMs));
    };
    void round();
  }

  /** Its members go to other gateways, and keep their routes. */
  close(): void {
    clearTimeout(this.#timer);
    for (const attachment of this.#attachments) attachment.close();
  }

  /** The id of the credential that has that hash. Strangers can ask, so however many do, it is one query at a time. */
  async tokenIdOf(hash: string): Promise<string | undefined> {
    return (await this.#readTokens()).find((token) => token.hash === hash)?.id;
  }

  attach(socket: WebSocket, tokenId: string): void {
    const attachment = new Attachment(this.#gateway, this, socket, tokenId);
    this.#attachments.add(attachment);
    socket.once("close", () => this.#attachments.delete(attachment));
  }

  /** The pool's revision has risen. */
  refresh(): void {
    for (const attachment of this.#attachments) void attachment.refresh();
  }

  /** Gives an owner to each route that needs one, and raises the revision. If that fails, a later round does it. */
  place(): Promise<void> {
    return unguarded(this.#place);
  }

  /** Gives a generation that is up its route, unless it has one. */
  async open(generation: routes.Generation): Promise<void> {
    const { database, tenants } = this.#gateway;
    await routes.openRoute(database, generation);
    // So that a box which has started has its owner too. A frozen gateway's lock is not waited out.
    await within(this.leaseMs, this.place());
    const ended = tenants.of(generation.org_id).site.driver.watch(generation.box_id, generation.generation);
    // If this is missed, the route's owner tells of the end.
    ended.then(() => routes.closeRoute(database, generation)).catch(ignore);
  }

  /** Ends the routes whose boxes have ended, and gives the others later terms. */
  async recover(memberId: string, losses: Loss[]): Promise<void> {
    const running = new Set<string>();
    await mapLimited(await routes.routesAmong(this.database, memberId, losses), BOXES_AT_ONCE, async (route) => {
      // One that cannot be observed is never given up for that.
      if (await isRunning(this.#gateway, route).catch(() => true)) running.add(route.id);
      else await routes.closeRoute(this.#gateway.database, route);
    });
    const regranted = losses.filter(({ route }) => running.has(route));
    if (regranted.length > 0) await this.#change((queries) => routes.regrantRoutes(queries, memberId, regranted));
  }

  /** Resolves when no member goes by what the org said before. One that does not say so in time is fenced. */
  async enforce(orgId: string): Promise<void> {
    const revision = await this.#change(async (_, revision) => revision).catch((error) => {
      this.#owesRevision = true;
      throw error;
    });
    const behind = await this.#membersBehind(revision);
    const own = await this.database.selectFrom("routes").selectAll().where("org_id", "=", orgId).execute();
    await mapLimited(own, BOXES_AT_ONCE, async (route) => {
      // An earlier owner may be serving it still, or finishing its connections, where no word reaches it.
      const term = route.owner_id !== null && behind.has(route.owner_id) ? route.term : route.term - 1;
      if (term > 0) await fence(this.#gateway, route, term);
    });
  }

  /** Their ids, once all that can answer have, or have had a lease's time to. */
  async #membersBehind(revision: number): Promise<Set<string>> {
    const deadline = performance.now() + this.leaseMs;
    for (let pauseMs = ACKNOWLEDGEMENT_POLL_MS; ; pauseMs *= 1.5) {
      const { now, members } = await survey(this.database);
      const behind = members.filter(({ applied }) => applied < revision);
      const isHopeless = behind.every((member) => this.witness.hasExpired(member, now));
      if (isHopeless || performance.now() > deadline) return new Set(behind.map(({ id }) => id));
      await sleep(pauseMs);
    }
  }

  /** One statement, while nothing is to be done. Resolves to the time until the next lease would run out. */
  async #look(): Promise<number> {
    const { now, members, hasUnplaced } = await survey(this.database);
    this.witness.look(now);
    if (this.#isFailing) log("info", "pool_recovered");
    this.#isFailing = false;
    const standings = members.map((member) => ({ ...member, standing: standingOf(member, this.witness, now) }));
    const takers = standings.filter(({ standing }) => standing === "attached");
    const hasOrphans = hasUnplaced || standings.some(({ standing, hasRoutes }) => hasRoutes && mustYield(standing));
    const hasDeparted = standings.some(({ standing, hasRoutes }) => standing === "expired" && !hasRoutes);
    // It is not waited for, since the looks have to go on while another gateway holds the lock.
    if (this.#owesRevision || hasDeparted || (hasOrphans && (await this.#haveRoom(takers)))) void this.place();
    return Math.min(...members.map(({ lease_expires_at }) => lease_expires_at - now).filter((leftMs) => leftMs > 0));
  }

  async #haveRoom(takers: { id: string }[]): Promise<boolean> {
    const owned = takers.length > 0 && (await loads(this.database));
    return owned && takers.some(({ id }) => (owned.get(id) ?? 0) < MAX_ROUTES_PER_MEMBER);
  }

  async #placeNow(): Promise<void> {
    this.#owesRevision = false;
    const placing = this.#change((queries, revision) => routes.placeRoutes(queries, revision, this.witness));
    const takeovers = await placing.catch((error) => {
      this.#owesRevision = true;
      throw error;
    });
    for (const { sandbox_id, route, from_name: from, to_name: to, term, cause } of takeovers)
      log("info", "takeover", { sandbox_id, route, from, to, term, cause });
  }

  /** One transaction under the pool's lock, of which every member then hears. */
  #change<T>(work: (queries: Queries, revision: number) => Promise<T>): Promise<T> {
    return unguarded(async () => {
      const result = await this.#turns.take("", () => routes.underLock(this.database, this.leaseMs / 2, work));
      this.refresh();
      void this.#gateway.peers?.tell({ about: "pool" });
      return result;
    });
  }

  /** It is logged once, however long it lasts. */
  #fail(error: unknown): void {
    if (!this.#isFailing && !this.#gateway.closing.aborted) logFailure("pool_failed", error);
    this.#isFailing = true;
  }
}

export function requirePool({ pool }: Gateway): Pool {
  if (pool) return pool;
  throw new HoldfastError(
    "unsupported",
    "This gateway has no pool: it supervises its boxes itself. For one, start it with --no-supervisor.",
  );
}
