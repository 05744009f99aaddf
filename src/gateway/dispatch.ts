// The one way in to every operation, whichever face it came by: who calls, whether they may, and the record of it.
import { type ErrorCode, HoldfastError } from "../api/errors.ts";
import { type Input, OPERATIONS, type OperationName } from "../api/operations/all.ts";
import { checkInput } from "../remote/input.ts";
import { errorCode } from "../support/failures.ts";
import { type Fields, textOf } from "../support/json.ts";
import { log, logged } from "../support/log.ts";
import { quoted } from "../support/text.ts";
import { networkOf, RateLimit } from "./access/rate-limit.ts";
import { requirePlatform, requireRole } from "./access/roles.ts";
import { type Caller, currentCaller, findCaller, hasExpired, unauthenticated } from "./access/tokens.ts";
import { Call, type Carried } from "./call.ts";
import { CALLER_LEFT, presentable, RateLimited } from "./failures.ts";
import type { Gateway } from "./gateway.ts";
import { HANDLERS } from "./handlers/all.ts";
import { acceptInvite } from "./handlers/invites.ts";
import { findOrg } from "./orgs/org.ts";
import { orgBehind } from "./workspaces/door.ts";

// For each holder. Each is a socket, and many are a second one to a keeper.
const MAX_OPEN_CALLS = 4096;
// Each polls a file, and so counts as this many.
const FOLLOWER_WEIGHT = 16;
const STRANGERS_PER_SECOND = 20;
// A flood of refusals leaves its mark in the audit log, and does not fill it.
const FLOOD_ENTRIES_PER_SECOND = 1 / 60;
const REFUSALS: ErrorCode[] = ["unauthenticated", "permission_denied", "not_found", "limit_exceeded", "rate_limited"];
const FAILURES: ErrorCode[] = ["internal", "io", "boot_failed", "unavailable", "corrupt", "protocol", "closed"];
// These change nothing that lasts or that others can see, or write their own entries.
const UNAUDITED: OperationName[] = ["leases.renew", "leases.release", "layout.set", "layout.bind"];

export interface Request extends Carried {
  operation: OperationName;
  /** As the path names it. Default: the caller's own. */
  org?: string | undefined;
  token: string | undefined;
  /** In place of `token`, from a face that has checked a credential of its own. */
  tokenId?: string | undefined;
  /** The client's. */
  address: string;
  /** The part of the input that is known without reading a body. */
  named?: Fields;
  /** It is read only for a caller who may. */
  input(): Promise<unknown>;
  /** Resolves when the client has gone, or has had all of its answer. */
  over: Promise<unknown>;
}

/** An operation that a face carries out in its own terms, under the same role, limits and audit. */
export type Errand = Omit<Request, "input">;

/** For the audit log, until the handler knows better. What is no plain name may be a secret in the wrong place. */
function targetOf({ named: { sandbox, workspace, member, volume, host } = {} }: Errand): string | null {
  const name = textOf(sandbox ?? workspace ?? member ?? volume ?? host);
  return /^(?!hf[a-z]?_|e2b_)[\w.@+-]{1,160}$/.test(name) ? name : null;
}

function authorize(operation: OperationName, caller: Caller): void {
  const { role } = OPERATIONS[operation];
  if (role === "platform") requirePlatform(caller, operation);
  else if (role !== "anyone") requireRole(caller, role, operation);
}

function notFromWorkspace(what: string): HoldfastError {
  return new HoldfastError(
    "permission_denied",
    `A workspace's way to the API takes ${what}. Use the gateway's own URL.`,
  );
}

export class Dispatcher {
  readonly #gateway: Gateway;
  readonly #strangers = new RateLimit(STRANGERS_PER_SECOND);
  readonly #floodEntries = new RateLimit(FLOOD_ENTRIES_PER_SECOND);
  readonly #openCalls = new Map<string, number>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Resolves to the operation's answer, or rejects with a HoldfastError. */
  dispatch(request: Request): Promise<unknown> {
    const { operation } = request;
    const input = async <Name extends OperationName>(name: Name) => checkInput(name, await request.input());
    if (operation === "invites.accept") {
      return this.#measured(request, async () => {
        this.admitStranger(request);
        if (orgBehind(request.address) !== null) throw notFromWorkspace("no invite");
        return acceptInvite(this.#gateway, await input(operation));
      });
    }
    const handler = HANDLERS[operation] as (call: Call, input: Input<OperationName>) => Promise<unknown>;
    return this.carryOut(request, async (call) => {
      const checked = await input(operation);
      call.signal.throwIfAborted();
      return handler(call, checked);
    });
  }

  /** `work` takes the place of the operation's handler, and reads its own input. */
  carryOut<T>(errand: Errand, work: (call: Call) => Promise<T>): Promise<T> {
    const [{ operation }, receivedAt, { epoch }] = [errand, Date.now(), this.#gateway.watches];
    return this.#measured(errand, async (onCall) => {
      const call = new Call(this.#gateway, operation, await this.identify(errand), errand, receivedAt);
      onCall(call);
      await this.#admit(call, errand, epoch);
      const answer = await work(call);
      const isChange = OPERATIONS[operation].method !== "GET" && !UNAUDITED.includes(operation);
      if (isChange && !call.isAudited) await call.audit();
      return answer;
    });
  }

  async #measured<T>({ operation, address }: Errand, work: (onCall: (call: Call) => void) => Promise<T>): Promise<T> {
    const [{ metrics }, began] = [this.#gateway, performance.now()];
    let call: Call | undefined;
    let code = "ok";
    try {
      return await work((known) => {
        call = known;
      });
    } catch (error) {
      const failure = presentable(error, operation);
      code = failure.code;
      if (call) await this.#recordFailure(call, failure).catch(logged("audit_failed", { operation }));
      throw failure;
    } finally {
      const ms = performance.now() - began;
      metrics.requests.inc({ operation, code });
      metrics.seconds.observe({ operation }, ms / 1000);
      const who = { org: call?.org.name, actor: call?.actor, address };
      log("info", "request", { operation, code, ms: Math.round(ms * 10) / 10, ...who });
    }
  }

  /** A token that has expired passes here, so that its refusal can be recorded. */
  async identify(request: Pick<Request, "token" | "tokenId" | "address">): Promise<Caller> {
    const { token, tokenId } = request;
    const credential = tokenId ? { tokenId } : token && { token };
    const caller = credential && (await findCaller(this.#gateway.database, credential));
    const orgId = orgBehind(request.address);
    if (caller && (orgId === null || orgId === caller.org.id || caller.isPlatformAdmin)) return caller;
    this.admitStranger(request);
    if (caller) throw notFromWorkspace("no token of another org");
    throw unauthenticated(
      credential ? "The gateway does not know this token. It may have been revoked." : "A token is needed.",
    );
  }

  /** Throws if that address has tried too often. */
  admitStranger({ address }: Pick<Request, "address">): void {
    const waitMs = this.#strangers.take(networkOf(address));
    if (waitMs > 0) throw new RateLimited(waitMs);
  }

  async #admit(call: Call, request: Errand, epoch: number): Promise<void> {
    const { operation, caller } = call;
    call.target = targetOf(request);
    this.#count(caller, operation === "sandboxes.events" ? FOLLOWER_WEIGHT : 1, request.over);
    if (hasExpired(caller)) throw unauthenticated("The token has expired.");
    if (request.org !== undefined && request.org !== caller.org.name) await this.#enter(call, request.org);
    authorize(operation, caller);
    this.#watch(call, request.over, epoch);
  }

  #count({ holderId }: Caller, weight: number, over: Promise<unknown>): void {
    const open = this.#openCalls.get(holderId) ?? 0;
    const waitMs = open >= MAX_OPEN_CALLS ? 1000 : this.#gateway.rateLimit.take(holderId);
    if (waitMs > 0) throw new RateLimited(waitMs);
    this.#openCalls.set(holderId, open + weight);
    void over.then(() => {
      const left = (this.#openCalls.get(holderId) ?? weight) - weight;
      if (left > 0) this.#openCalls.set(holderId, left);
      else this.#openCalls.delete(holderId);
    });
  }

  /** To all but a platform admin, another org is one that does not exist. */
  async #enter(call: Call, name: string): Promise<void> {
    const org = call.caller.isPlatformAdmin && !name.includes("\0") ? await findOrg(call.database, name) : undefined;
    if (org) {
      call.org = org;
      return;
    }
    call.target = name;
    throw new HoldfastError("not_found", `There is no org ${quoted(name)}. \`holdfast org ls\` lists yours.`);
  }

  #watch(call: Call, over: Promise<unknown>, epoch: number): void {
    const { caller, org, operation, database } = call;
    const check = async () => {
      const now = await currentCaller(database, caller.tokenId);
      if (now.org.id !== org.id) requirePlatform(now, "Acting in another org");
      authorize(operation, now);
      await call.stillMay(now);
    };
    const watch = {
      orgIds: [caller.org.id, org.id],
      expiresAt: caller.expiresAt,
      check,
      end: (why: Error) => call.end(why),
    };
    const unwatch = this.#gateway.watches.add(watch, epoch);
    void over.then(() => {
      unwatch();
      call.end(CALLER_LEFT);
    });
  }

  /** Only the code is kept: a message may quote whatever the caller sent. */
  async #recordFailure(call: Call, error: HoldfastError): Promise<void> {
    const { code } = error;
    const isRead = OPERATIONS[call.operation].method === "GET";
    if (error === CALLER_LEFT || (isRead && !REFUSALS.includes(code))) return;
    if (errorCode(error) === "rate_limited" && this.#floodEntries.take(call.caller.holderId) > 0) return;
    await call.auditFailure(FAILURES.includes(code) ? "failed" : "refused", code);
  }
}
