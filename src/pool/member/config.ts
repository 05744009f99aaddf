// What an operator says of a member.
export interface MemberConfig {
  /** In the order to try them. */
  gateways: string[];
  tokenFile: string;
  /** In PEM: the only authority to trust for gateways. */
  ca: Buffer | undefined;
  /** Whether its boxes are Pods. */
  isInCluster: boolean;
  name: string;
  /** For probes and metrics. */
  listen: { host: string; port: number };
  /** How long connections may go on once their route has been handed over. */
  graceMs: number;
}
