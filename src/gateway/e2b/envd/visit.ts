// One call's hold on a running sandbox, as one of its users.
import { posix } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import { accountIn } from "../../../box/accounts.ts";
import type { BoxSpec } from "../../../box/spec.ts";
import type { Account } from "../../../image/accounts.ts";
import { type FileSession, openFiles } from "../../../keeper/files/session.ts";
import type { Route } from "../../../keeper/process.ts";
import { boxRow, storedIn } from "../../../store/boxes.ts";
import { transactLazily } from "../../../store/database.ts";
import { errorCode, invalid } from "../../../support/failures.ts";
import type { Fields } from "../../../support/json.ts";
import { quoted } from "../../../support/text.ts";
import { requireRole } from "../../access/roles.ts";
import type { Call } from "../../call.ts";
import { SandboxGone } from "../failures.ts";
import { findOwn, type Sandbox } from "../sandbox.ts";
import { filesWorker } from "../user.ts";
import { awake } from "../waking.ts";

const MAX_DETAIL_CHARACTERS = 300;
const MAX_PATH_BYTES = 4095;

export class Visit {
  readonly call: Call;
  readonly sandbox: Sandbox;
  readonly route: Route;
  readonly #generation: number;
  user: Account;

  private constructor(call: Call, sandbox: Sandbox, generation: number) {
    [this.call, this.sandbox, this.#generation] = [call, sandbox, generation];
    this.route = call.tenant.lifecycle.route(sandbox.record, generation);
    this.user = this.spec.user;
  }

  /** It wakes a sandbox that has asked for that, unless told not to. */
  static async begin(call: Call, id: string, { userName = "", wakes = true } = {}): Promise<Visit> {
    const sandbox = await findOwn(call, id, "use").catch((error) =>
      Promise.reject(errorCode(error) === "not_found" ? new SandboxGone(id) : error),
    );
    // Some of the operations that this stands for let a viewer watch. An access token is for more than that.
    const { stillMay } = call;
    call.stillMay = (caller) => stillMay(caller).then(() => requireRole(caller, "member", "Using a sandbox"));
    requireRole(call.caller, "member", "Using a sandbox");
    const woken = { action: "sandboxes.start", detail: { id, reason: "a call came for it" } };
    const generation = await awake(call.gateway, sandbox, wakes ? (queries) => call.audit(queries, woken) : null);
    const visit = new Visit(call, sandbox, generation);
    if (userName && userName !== visit.user.name) visit.user = await visit.#accountOf(userName);
    return visit;
  }

  get spec(): BoxSpec {
    return this.sandbox.record.spec;
  }

  /** Before it acts. Arguments and contents stay out of the log. */
  async audit(told: Record<string, string | number | boolean>, action?: string): Promise<void> {
    const { call } = this;
    const cut = (value: unknown) => (typeof value === "string" ? value.slice(0, MAX_DETAIL_CHARACTERS) : value);
    const detail: Fields = Object.fromEntries(Object.entries(told).map(([name, value]) => [name, cut(value)]));
    Object.assign(call.detail, detail);
    await transactLazily(call.database, (queries) => call.audit(queries, action ? { action } : {}));
    call.signal.throwIfAborted();
  }

  /** A relative path starts at the user's home, and so does "~". */
  resolve(path: string): string {
    const whole = posix.resolve(this.user.home, path.replace(/^~(?=\/|$)/, "."));
    if (Buffer.byteLength(whole) <= MAX_PATH_BYTES && !whole.includes("\0")) return whole;
    throw invalid(`A path has at most ${MAX_PATH_BYTES} bytes, and no NUL.`);
  }

  /** For the caller to close. */
  openLastingFiles(): FileSession {
    return openFiles(this.route, filesWorker(this.call.tenant, this.spec, this.user), "in the sandbox");
  }

  /** It is closed with the call, even in the middle of a request. */
  openFiles(): FileSession {
    const session = this.openLastingFiles();
    this.atEnd(() => session.close());
    return session;
  }

  atEnd(release: () => void): void {
    const { signal } = this.call;
    if (signal.aborted) release();
    else signal.addEventListener("abort", release);
  }

  /** Whether this generation has ended, or is being ended. */
  async isOver(): Promise<boolean> {
    const { database, tenant } = this.call;
    const row = await boxRow(database, this.sandbox.row.id);
    const record = row && storedIn(row).record;
    if (record?.intent.wanted !== "up" || record.intent.generation !== this.#generation) return true;
    const info = await tenant.lifecycle.inspect(record).catch((error) => {
      if (errorCode(error) !== "not_found") throw error;
    });
    return !info || info.status === "stopped";
  }

  async #accountOf(name: string): Promise<Account> {
    try {
      return await accountIn(this.spec, { route: this.route, release: async () => {} }, name, this.call.signal);
    } catch (error) {
      if (errorCode(error) !== "invalid_argument") throw error;
      throw new HoldfastError("unauthenticated", `The sandbox has no user ${quoted(name)}. Leave it out for "user".`);
    }
  }
}
