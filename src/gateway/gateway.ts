// The parts of one gateway, as each finds the others.
import type { Cluster } from "../box/drivers/kubernetes/cluster.ts";
import type { SqlBoxStore } from "../store/boxes.ts";
import type { Queries } from "../store/tables.ts";
import type { Turns } from "../support/async.ts";
import type { RateLimit } from "./access/rate-limit.ts";
import type { Watches } from "./access/watches.ts";
import type { GatewayConfig } from "./config.ts";
import type { Credentials } from "./e2b/credentials.ts";
import type { Ingress } from "./ingress/ingress.ts";
import type { Metrics } from "./metrics.ts";
import type { Tenants } from "./orgs/tenants.ts";
import type { Peers } from "./peers/peers.ts";
import type { Pool } from "./pool/pool.ts";
import type { Traffic } from "./sandboxes/activity.ts";
import type { SecretDriver } from "./secrets/drivers.ts";
import type { Vault } from "./vault.ts";
import type { Workbench } from "./workbench/workbench.ts";
import type { SetupRunner } from "./workspaces/setup-runner.ts";

export interface Gateway {
  readonly config: GatewayConfig;
  /** Where clients find it. */
  readonly url: URL;
  /** Where it listens, which tells it from the database's other gateways. */
  readonly name: string;
  /** Where it serves the API alone, for workspaces. */
  readonly apiSocket: string;
  /** It aborts when the gateway begins to stop. */
  readonly closing: AbortSignal;
  readonly database: Queries;
  readonly store: SqlBoxStore;
  readonly vault: Vault;
  readonly e2bCredentials: Credentials;
  readonly metrics: Metrics;
  readonly tenants: Tenants;
  readonly watches: Watches;
  readonly rateLimit: RateLimit;
  readonly traffic: Traffic;
  /** For work on one thing that spans several transactions. */
  readonly turns: Pick<Turns, "take">;
  readonly setups: SetupRunner;
  readonly ingress: Ingress;
  readonly workbench: Workbench;
  readonly secretDriver: SecretDriver | null;
  /** Null where boxes run on its own machine. */
  readonly cluster: Cluster | null;
  /** Null if it supervises its boxes itself. */
  readonly pool: Pool | null;
  /** Null if it is the only one that its home can have. */
  readonly peers: Peers | null;
}

/** For work that another gateway would undo if this one died. It is given this one's id, if there are others. */
export function fenced<T>({ peers }: Gateway, work: (id: string | null) => Promise<T>): Promise<T> {
  return peers ? peers.presence.fenced(work) : work(null);
}
