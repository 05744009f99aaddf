// What an operator says of a cluster's boxes. The chart writes it, and its values.yaml explains each field.
import type { V1ResourceRequirements, V1Toleration } from "@kubernetes/client-node";

export interface ClusterSettings {
  /** Where boxes' Pods and claims go. */
  namespace: string;
  /** It tells this installation's from others there. */
  instance: string;
  /** Holdfast's own, for the keeper and the door. */
  image: string;
  imagePullPolicy: string;
  imagePullSecrets: string[];
  /** What "system" stands for. */
  systemImage: string;
  /** The starts of the names of images that any org may run with the cluster's credentials. */
  lentImages: string[];
  runtimeClassName: string | null;
  priorityClassName: string | null;
  nodeSelector: Record<string, string>;
  tolerations: V1Toleration[];
  /** For what a box's own limits leave open. */
  resources: V1ResourceRequirements;
  doorResources: V1ResourceRequirements;
  storageClassName: string | null;
  accessMode: string;
  /** For a volume that is given no size. */
  volumeBytes: number;
  /** Whether Pods are made by Sandbox resources, where the cluster has those. */
  usesSandboxes: boolean;
  schedulingTimeoutMs: number;
  startTimeoutMs: number;
  /** Where gateways listen for supervisors. A box that can reach it is not fenced in. */
  membersPort: number;
}
