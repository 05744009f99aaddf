// What marks an object in a cluster as ours. Pods and claims outlive gateways, so all of this is a stored format.
import { createHash } from "node:crypto";

const DOMAIN = "holdfast.dev";
const MAX_LABEL_CHARACTERS = 63;

export const Label = {
  app: "app.kubernetes.io/name",
  instance: "app.kubernetes.io/instance",
  component: "app.kubernetes.io/component",
  org: `${DOMAIN}/org`,
  box: `${DOMAIN}/box`,
  name: `${DOMAIN}/name`,
  role: `${DOMAIN}/role`,
} as const;

export const Annotation = {
  version: `${DOMAIN}/version`,
  /** Whole, where the label had to be cut. */
  name: `${DOMAIN}/name`,
  route: `${DOMAIN}/route`,
  generation: `${DOMAIN}/generation`,
} as const;

export const OBJECT_VERSION = "1";

export const Container = { keeper: "keeper", box: "box", door: "door" } as const;

/** The door's. NetworkPolicy opens the first two, and a gateway that can reach the third knows that it does not hold. */
export const Port = { keeper: 17421, errands: 17422, canary: 17423 } as const;

/** A helper runs nothing, and serves the volumes of a box that is stopped. */
export type Role = "workload" | "helper";

export function digestOf(text: string, characters: number): string {
  return createHash("sha256").update(text).digest("hex").slice(0, characters);
}

/** The name itself, if a label can hold that. */
export function labelValue(name: string): string {
  if (name.length <= MAX_LABEL_CHARACTERS && /^[a-z\d]([\w.-]*[a-z\d])?$/i.test(name)) return name;
  return `${name.slice(0, MAX_LABEL_CHARACTERS - 9)}-${digestOf(name, 8)}`;
}

export function ownLabels(instance: string, component: "sandbox" | "volume" | "keys"): Record<string, string> {
  return { [Label.app]: "holdfast", [Label.instance]: instance, [Label.component]: component };
}

export function selectorOf(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(",");
}

export function claimName(orgId: string, volume: string): string {
  return `hf-${orgId}-${digestOf(volume, 20)}`;
}

/** The name in the certificate of that end. A route is one Pod's, so no certificate is good for another. */
export function certifiedName(route: string, end: "door" | "client"): string {
  return `${route}.${end}.holdfast.internal`;
}
