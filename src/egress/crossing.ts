// One connection of a box's, from the program's asking to its close.

import type { Socket } from "node:net";
import { constants } from "node:os";
import { TLSSocket } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import type { Ask, SupervisorLink } from "../keeper/supervision.ts";
import { isPublicAddress } from "../policy/addresses.ts";
import type { Denial } from "../policy/verdicts.ts";
import { deferred, ignore, within } from "../support/async.ts";
import { errorCode, errorMessage } from "../support/failures.ts";
import type { Share } from "./budget.ts";
import type { Carriers } from "./carriers.ts";
import type { Ward } from "./charter.ts";
import { serveInference } from "./http/inference.ts";
import { inspect } from "./http/inspect.ts";
import { type Course, hostOf, type Regime } from "./regime.ts";
import { splice } from "./splice/splice.ts";
import type { Carriage, Decision, Tunnel } from "./tunnel.ts";
import { asDialled, dialAddresses } from "./upstream/dial.ts";
import { proxyFor } from "./upstream/proxy.ts";
import { dialThrough } from "./upstream/proxy-tunnel.ts";
import type { Resolver } from "./upstream/resolver.ts";

// A program's thread is held while the name is looked up, and a blocking one while the server is dialled too, so that
// connect() can give the true error. Past these it is let go, and a failure reaches it as a reset.
const NON_BLOCKING_PATIENCE_MS = 1000;
const BLOCKING_PATIENCE_MS = 3000;

const { EACCES, ECONNREFUSED, EHOSTUNREACH, ENOBUFS } = constants.errno;

export interface Surroundings {
  ward: Ward;
  link: SupervisorLink;
  carriers: Carriers;
  resolver: Resolver;
}

export function recordDecision(ward: Ward, ask: Ask, decision: Decision): void {
  const { verdict, rule, method = null, path = null, reason = null, detail = null, protocol, calls } = decision;
  const who = { program: ask.programs[0]?.path ?? null, host: hostOf(ask), port: ask.port };
  const what = { method, path, rule, verdict, reason, detail, protocol, calls };
  ward.record({ type: "network", time: new Date().toISOString(), ...who, ...what });
}

export class Crossing {
  readonly #around: Surroundings;
  readonly #ask: Ask;
  readonly #share: Share;
  readonly #closed = deferred<void>();
  readonly #passedOn = deferred<void>();
  #regime: Regime;
  #course: Course;
  /** Undefined until they are known. Empty if only the host's proxy can look the name up. */
  #addresses: string[] | undefined;
  #client: Socket | undefined;
  #outermost: Socket | undefined;
  #server: Promise<Socket> | undefined;
  #dialling: AbortController | undefined;
  #carriage: Carriage | undefined;
  #answered = false;
  #over = false;

  constructor(around: Surroundings, ask: Ask, regime: Regime, course: Course, share: Share) {
    this.#around = around;
    this.#share = share;
    this.#ask = ask;
    this.#regime = regime;
    this.#course = course;
    this.#open().catch((error) => this.#fail(error));
  }

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** Resolves when all that the program sent is on its way to the server, or never will be. */
  get passedOn(): Promise<void> {
    return this.#passedOn.promise;
  }

  /** Closes it if the new policy would not have allowed it, or would have carried it more warily. */
  reconsider(regime: Regime): void {
    const denial = this.#moveTo(regime);
    if (denial) this.#refuse(denial);
    else this.#carriage?.reconsider();
  }

  #moveTo(regime: Regime): Denial | null {
    const [before, course] = [this.#course, regime.judge(this.#ask)];
    if ("verdict" in course) return course;
    const isOutdated = this.#isOutdatedBy(regime, course);
    [this.#regime, this.#course] = [regime, { ...course, manner: before.manner, secrets: before.secrets }];
    if (!isOutdated) return this.#judgeAddresses();
    const detail = "The policy has changed what is done with this host's traffic. Connect again.";
    return { verdict: "deny", rule: course.passage.rule, reason: "policy_denied", detail };
  }

  /** A connection goes on with the secrets, the guards, the route and the addresses that it began with. */
  #isOutdatedBy(regime: Regime, course: Course): boolean {
    const { manner, guard, secrets, target } = this.#course;
    const { host, port } = course.passage.attempt;
    const stillOwn = target.host === null ? regime.hostAddresses(target.port) : null;
    if (stillOwn && this.#addresses?.some((address) => !stillOwn.includes(address))) return true;
    if (manner === "splice") return course.manner !== "splice" || (course.guard.hostHeader && !guard.hostHeader);
    if (manner === "inspect") return course.manner === "inference" || !course.secrets.givesAllOf(secrets, host, port);
    return (
      course.manner !== "inference" || !isDeepStrictEqual(regime.charter.inference, this.#regime.charter.inference)
    );
  }

  close(errno: number = ENOBUFS): void {
    if (this.#over) return;
    this.#over = true;
    const { link } = this.#around;
    const stream = this.#outermost ?? this.#client;
    if (this.#answered) link.closed(this.#ask, !!stream?.writableFinished && stream.readableEnded);
    else link.deny(this.#ask, errno);
    this.#share.release();
    this.#client?.destroy();
    this.#dialling?.abort();
    // Once spliced, the server's socket is the relay's to end, so that its last bytes are not lost.
    if (!this.#client) this.#server?.then((server) => server.destroy(), ignore);
    this.#passedOn.resolve();
    this.#closed.resolve();
  }

  async #open(): Promise<void> {
    const { carriers, link } = this.#around;
    const { manner, target } = this.#course;
    const located = this.#locate();
    if (manner === "splice") this.#server = located.then(() => this.#dial());
    const prepared: Promise<unknown> = (this.#server ?? located).catch((error) => this.#fail(error));
    // The host's own answer takes no time.
    const awaited = this.#ask.blocking || target.host === null ? prepared : located.catch(ignore);
    const patienceMs = this.#ask.blocking ? BLOCKING_PATIENCE_MS : NON_BLOCKING_PATIENCE_MS;
    const [client] = await Promise.all([carriers.take(), within(patienceMs, awaited)]);

    if (client && !this.#over) {
      const carrying = link.carry(client, this.#ask, this.#course.passage.listed);
      // These are done while the keeper and the program do their part.
      located.then(() => this.#recordAllowance(), ignore);
      carriers.refill();
      this.#answered = await carrying;
    }
    if (!client || !this.#answered || this.#over) {
      client?.destroy();
      return this.close();
    }
    this.#client = client.once("close", () => this.close());
    this.#carry(client, located);
  }

  #carry(client: Socket, located: Promise<void>): void {
    const { certificates, charter } = this.#regime;
    const { secrets } = this.#course;
    // A Pod's keeper sees only what its door makes of TLS, in which an end and a cut can look alike.
    const vouch = () => void (client instanceof TLSSocket && !this.#over && this.#around.link.closed(this.#ask, true));
    client.once("finish", vouch);
    const tunnel: Tunnel = {
      host: hostOf(this.#ask),
      port: this.#ask.port,
      program: this.#ask.programs[0]?.path ?? null,
      client,
      passage: () => this.#course.passage,
      ceiling: () => this.#course.ceiling,
      dial: () => located.then(() => this.#dial()),
      isPublic: () => this.#addresses?.length === 0 || !!this.#addresses?.some(isPublicAddress),
      wrappedIn: (socket) => {
        this.#outermost = socket.once("finish", vouch);
      },
      hold: this.#share.hold,
      record: (decision) => this.#record(decision),
    };
    if (this.#server) {
      this.#server.then((server) => server.once("finish", this.#passedOn.resolve), ignore);
      splice(tunnel, this.#server, { ...this.#course.guard, secrets });
    } else if (this.#course.manner === "inspect") {
      this.#carriage = inspect(tunnel, { secrets, certificates });
    } else {
      this.#carriage = serveInference(tunnel, { certificates, route: charter.inference });
    }
  }

  #proxy(): URL | null {
    const { host, port } = this.#course.target;
    return host === null ? null : proxyFor(this.#regime.charter.proxy, host, port);
  }

  async #locate(): Promise<void> {
    if (this.#course.shortcut) return;
    const { host, port } = this.#course.target;
    try {
      this.#addresses = host === null ? this.#regime.hostAddresses(port) : await this.#around.resolver.resolve(host);
    } catch (error) {
      if (!this.#proxy() || this.#course.byName === "never" || errorCode(error) === "limit_exceeded") throw error;
      this.#addresses = [];
    }
    const denial = this.#judgeAddresses();
    if (denial) this.#refuse(denial);
  }

  #recordAllowance(): void {
    if (!this.#over) this.#record({ verdict: "allow", rule: this.#course.passage.rule });
  }

  #judgeAddresses(): Denial | null {
    return this.#addresses ? this.#regime.judgeAddresses(this.#course, this.#addresses) : null;
  }

  /** Only addresses that have passed are ever dialled: a refusal has closed the crossing by now. */
  async #dial(): Promise<Socket> {
    if (this.#over) throw new Error("The connection has been closed.");
    if (this.#course.shortcut) return asDialled(await this.#course.shortcut());
    const [proxy, addresses, { host, port }] = [this.#proxy(), this.#addresses ?? [], this.#course.target];
    const named = this.#course.byName === "always" ? host : (addresses[0] ?? host);
    const isHeld = this.#course.manner === "splice" ? () => this.#client?.writableLength !== 0 : undefined;
    this.#dialling = new AbortController();
    const { signal } = this.#dialling;
    try {
      if (!proxy || named === null) return await dialAddresses(addresses, port, signal, isHeld);
      return await dialThrough(proxy, named, port, () => this.#regime.certificates.upstream(), signal);
    } finally {
      this.#dialling = undefined;
    }
  }

  #record(decision: Decision): void {
    recordDecision(this.#around.ward, this.#ask, decision);
  }

  #refuse(denial: Denial): void {
    if (!this.#over) this.#record(denial);
    this.close(EACCES);
  }

  #fail(error: unknown): void {
    if (this.#over) return;
    const { rule } = this.#course.passage;
    this.#record({ verdict: "error", rule, reason: "upstream_failed", detail: errorMessage(error) });
    this.close(errorCode((error as Error | null)?.cause) === "ECONNREFUSED" ? ECONNREFUSED : EHOSTUNREACH);
  }
}
