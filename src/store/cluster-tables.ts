// The tables that stand in for a home's files, where gateways run in a cluster and share no disk.

/** The only one. */
export interface ClusterRow {
  id: 1;
  /** Where its boxes' Pods are. */
  namespace: string;
  instance: string;
  /** Of the certificate that their doors trust. */
  authority_hash: string;
  /** Of the credentials that the chart's Secret last had, so that one which is revoked stays so. */
  admin_hash: string;
  pool_hash: string;
}

/** The Pod of a box's last generation. */
export interface PodRow {
  box_id: string;
  /** 0 for a Pod that has only been given files. */
  generation: number;
  route: string;
  pod: string;
  /** Both are null until it has ended. */
  ending: string | null;
  output: string | null;
  /** How many network events the box has had, in all of its generations. */
  events: number;
}

export interface NetworkEventRow {
  box_id: string;
  /** From 1. */
  number: number;
  event: string;
}

export interface ClusterTables {
  cluster: ClusterRow;
  pods: PodRow;
  network_events: NetworkEventRow;
}
