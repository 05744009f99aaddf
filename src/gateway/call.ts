// One call of an operation by a known caller, as its handler sees it.
import { createHmac } from "node:crypto";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { WebSocket } from "ws";
import { HoldfastError } from "../api/errors.ts";
import type { Input, OperationName, Output } from "../api/operations/all.ts";
import { transact } from "../store/database.ts";
import type { Queries } from "../store/tables.ts";
import type { Fields } from "../support/json.ts";
import { type Caller, hashOf } from "./access/tokens.ts";
import { audit, type Entry } from "./audit.ts";
import type { Gateway } from "./gateway.ts";
import type { Org } from "./orgs/org.ts";
import type { Tenant } from "./orgs/tenant.ts";
import { REQUEST_TURN } from "./peers/turns.ts";

/** The answer of an operation that is a WebSocket. */
export interface SocketGrant {
  /** Resolves when either end has gone. */
  serve(webSocket: WebSocket, socket: Socket): Promise<void>;
  /** The client left before the handshake was over. */
  abandon?(): void;
}

interface Streams {
  "sandboxes.events": Readable;
  "files.download": Readable;
  "volumes.export": Readable;
  "hosts.download": Readable;
  "keeper.connect": SocketGrant;
  "hosts.dial": SocketGrant;
  "workbench.connect": SocketGrant;
}

export type Answer<Name extends OperationName> = Name extends keyof Streams ? Streams[Name] : Output<Name>;

export type Handlers<Names extends OperationName> = {
  [Name in Names]: (call: Call, input: Input<Name>) => Promise<Answer<Name>>;
};

/** The operations whose names start so. */
export type Under<Group extends string> = Extract<OperationName, `${Group}.${string}`>;

export interface Carried {
  body?: AsyncIterable<Uint8Array>;
  idempotencyKey?: string | undefined;
}

export class Call {
  readonly gateway: Gateway;
  readonly operation: OperationName;
  readonly caller: Caller;
  readonly carried: Carried;
  readonly receivedAt: number;
  /** The one that it is about, once that is known. Until then, the caller's own. */
  org: Org;
  /** For the audit log. */
  target: string | null = null;
  detail: Fields = {};
  isAudited = false;
  /** Throws if the caller, as they are now, may no longer have what this call is about. */
  stillMay: (caller: Caller) => Promise<unknown> = async () => {};
  readonly #ended = new AbortController();
  #entryAhead: string | undefined;

  constructor(gateway: Gateway, operation: OperationName, caller: Caller, carried: Carried, receivedAt: number) {
    this.gateway = gateway;
    this.operation = operation;
    this.caller = caller;
    this.carried = carried;
    this.receivedAt = receivedAt;
    this.org = caller.org;
  }

  /** It aborts when the caller has gone, or may not go on. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  get database(): Queries {
    return this.gateway.database;
  }

  get tenant(): Tenant {
    return this.gateway.tenants.of(this.org.id);
  }

  /** The caller's name, as it stands in this org's records. */
  get actor(): string {
    const { org, name } = this.caller;
    return org.id === this.org.id ? name : `${org.name}/${name}`;
  }

  end(reason: Error): void {
    this.#ended.abort(reason);
  }

  /** Writes the call's entry: within the transaction of its change, or else before it acts. */
  async audit(queries = this.database, entry: Partial<Entry> = {}): Promise<void> {
    await this.#write(queries, entry);
  }

  /** For a change to files, which no transaction holds. If the change then fails, the entry is made to say so. */
  async auditAhead(): Promise<void> {
    this.#entryAhead = await this.#write(this.database, {});
  }

  async auditFailure(outcome: "failed" | "refused", code: string): Promise<void> {
    const detail = { ...this.detail, code };
    if (!this.#entryAhead) return this.audit(this.database, { outcome, detail });
    const entry = this.database.updateTable("audit").where("position", "=", this.#entryAhead);
    await entry.set({ outcome, detail: JSON.stringify(detail) }).execute();
  }

  async #write(queries: Queries, entry: Partial<Entry>): Promise<string> {
    const { org, operation: action, target, detail } = this;
    const actor = { name: this.actor, tokenId: this.caller.tokenId };
    const position = await audit(queries, { orgId: org.id, actor, action, target, detail, ...entry });
    this.isAudited = true;
    return position;
  }

  /** One transaction, with the call's entry in it. */
  change<T>(work: (queries: Queries) => Promise<T>): Promise<T> {
    return transact(this.database, async (queries) => {
      const result = await work(queries);
      await this.audit(queries);
      return result;
    });
  }

  /**
   * For a create. With an Idempotency-Key that has been used, `again` is given the id of what that made. Otherwise
   * `make` runs, and calls `claim` within the transaction that makes it.
   */
  once<T>(input: object, again: (id: string) => Promise<T>, make: (claim: Claim) => Promise<T>): Promise<T> {
    const { idempotencyKey } = this.carried;
    if (idempotencyKey === undefined) return make(async () => {});
    const hash = hashOf([this.caller.holderId, this.org.id, this.operation, idempotencyKey].join(" "));
    // Keyed, as the request may hold a secret that could be guessed.
    const request_hash = createHmac("sha256", this.gateway.vault.keyFor("requests"))
      .update(JSON.stringify(input))
      .digest("hex");
    return this.gateway.turns.take(REQUEST_TURN + hash, async () => {
      const used = await this.database
        .selectFrom("idempotency")
        .selectAll()
        .where("hash", "=", hash)
        .executeTakeFirst();
      if (used && used.request_hash !== request_hash) {
        throw new HoldfastError("conflict", "That Idempotency-Key was used for another request. Use a new one.");
      }
      if (used) return again(used.made_id);
      return make(async (queries, made_id) => {
        await queries
          .insertInto("idempotency")
          .values({ hash, request_hash, made_id, created_at: Date.now() })
          .execute();
      });
    });
  }
}

export type Claim = (queries: Queries, madeId: string) => Promise<void>;

/** For what was undone, so that the same request can be tried again. */
export async function releaseClaim(queries: Queries, madeId: string): Promise<void> {
  await queries.deleteFrom("idempotency").where("made_id", "=", madeId).execute();
}
