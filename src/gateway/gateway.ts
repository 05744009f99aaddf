// The parts of one gateway, as each finds the others.
import type { SqlBoxStore } from "../store/boxes.ts";
import type { Queries } from "../store/tables.ts";
import type { Turns } from "../support/async.ts";
import type { RateLimit } from "./access/rate-limit.ts";
import type { Watches } from "./access/watches.ts";
import type { GatewayConfig } from "./config.ts";
import type { Ingress } from "./ingress/ingress.ts";
import type { Metrics } from "./metrics.ts";
import type { Tenants } from "./orgs/tenants.ts";
import type { Traffic } from "./sandboxes/activity.ts";
import type { SecretDriver } from "./secrets/drivers.ts";
import type { Vault } from "./vault.ts";
import type { SetupRunner } from "./workspaces/setup-runner.ts";

export interface Gateway {
  readonly config: GatewayConfig;
  /** Where clients find it. */
  readonly url: URL;
  /** Where it serves the API alone, for workspaces. */
  readonly apiSocket: string;
  /** It aborts when the gateway begins to stop. */
  readonly closing: AbortSignal;
  readonly database: Queries;
  readonly store: SqlBoxStore;
  readonly vault: Vault;
  readonly metrics: Metrics;
  readonly tenants: Tenants;
  readonly watches: Watches;
  readonly rateLimit: RateLimit;
  readonly traffic: Traffic;
  /** For work on one thing that spans several transactions. */
  readonly turns: Turns;
  readonly setups: SetupRunner;
  readonly ingress: Ingress;
  readonly secretDriver: SecretDriver | null;
}
