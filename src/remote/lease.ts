// What keeps a client's boxes alive on a gateway, unless they are detached.
import { ignore } from "../support/async.ts";
import { errorCode } from "../support/failures.ts";
import { randomId } from "../support/text.ts";
import type { GatewayClient } from "./client.ts";

// So that a few can be lost in a row.
const RENEWALS_PER_LEASE = 6;

export class Lease {
  /** It counts only together with the token's holder, so it need not be secret. */
  readonly id = randomId() + randomId();
  readonly #client: GatewayClient;
  #timer: NodeJS.Timeout | undefined;

  constructor(client: GatewayClient) {
    this.#client = client;
  }

  /** Takes any answer that may have put a box on the lease. Renewals never keep Node alive. */
  heed<Answer extends { lease_ms: number | null }>(answer: Answer): Answer {
    if (answer.lease_ms !== null) {
      this.#timer ??= setInterval(() => this.#renew(), answer.lease_ms / RENEWALS_PER_LEASE).unref();
    }
    return answer;
  }

  #renew(): void {
    this.#client.call("leases.renew", { lease: this.id }, { patient: false }).catch(ignore);
  }

  /** Of one box, or of all. If the gateway cannot be told, the lease runs out by itself. */
  async release(sandbox?: string): Promise<void> {
    if (!this.#timer) return;
    if (!sandbox) clearInterval(this.#timer);
    await this.#client.call("leases.release", { lease: this.id, sandbox }, { patient: !!sandbox }).catch((error) => {
      if (sandbox || !["unavailable", "unauthenticated", "rate_limited"].includes(errorCode(error) ?? "")) throw error;
    });
  }
}
