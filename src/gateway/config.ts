// What an operator says of a gateway.
import type { ClusterConfig } from "./cluster/config.ts";

export interface Address {
  host: string;
  /** 0 for any that is free. */
  port: number;
}

/** Where a gateway keeps things. */
export type StorageConfig = Pick<GatewayConfig, "home" | "databaseUrl" | "pools">;

export interface GatewayConfig {
  /** A real path. */
  home: string;
  /** Null where boxes run on its own machine. */
  cluster: ClusterConfig | null;
  listen: Address;
  /** The contents of the two files. */
  tls: { cert: Buffer; key: Buffer } | null;
  /** Where clients find it, if not where it listens. */
  publicUrl: string | null;
  /** Null for SQLite. */
  databaseUrl: string | null;
  /** Real paths, by name. */
  pools: Map<string, string>;
  workspacePool: string | null;
  /** A real path. */
  workspaceHomeRoot: string | null;
  previewDomain: string;
  /** The IP address that an `auto` hostname stands for. */
  ingressAddress: string | null;
  /** "op", or a program's path. */
  secretDriver: string | null;
  leaseMs: number;
  /** Null for a gateway that has no pool, and supervises its boxes itself. */
  memberLeaseMs: number | null;
  requestsPerSecond: number;
  auditRetentionMs: number;
  newAdminToken: boolean;
}
