// Which images an org's callers may name.
import { HoldfastError } from "../../api/errors.ts";
import { SYSTEM } from "../../box/images/names.ts";
import { loadPolicy } from "../../box/network/sources.ts";
import { isLocalName, parseImageName } from "../../image/reference.ts";
import { digestPrefixIn } from "../../image/store/find.ts";
import { Ceiling } from "../../policy/ceiling.ts";
import { serverOf } from "../../support/urls.ts";
import type { Org } from "./org.ts";

/** Refuses one that would have the gateway read its own machine's files, and without a look at them. */
export function checkImageName(given: string): string {
  const text = given.trim();
  if (isLocalName(text.replace(/^docker:\/\//, ""))) {
    throw new HoldfastError(
      "permission_denied",
      "A gateway takes no path of the host for an image. Push it to a registry. " +
        "Or a platform admin can `holdfast pull` " +
        "it from the gateway's own files, and `holdfast tag` its digest.",
    );
  }
  if (text !== SYSTEM && !digestPrefixIn(text)) parseImageName(text);
  return text;
}

/** A push, or the name that a pull asks for, could take out of the org what its ceiling keeps in. */
export function checkRegistry({ settings: { ceiling } }: Org, registry: string, direction: "pull" | "push"): void {
  // Nobody can read what that one was asked for.
  if (!ceiling || (registry === "docker.io" && direction === "pull")) return;
  const attempt = { ...serverOf(new URL(`https://${registry}`)), programs: [] };
  const passage = new Ceiling(loadPolicy(ceiling).policy.entries).judge(attempt);
  if (passage.verdict === "allow" && (direction === "pull" || !passage.inspected)) return;
  throw new HoldfastError(
    "permission_denied",
    `The org's ceiling allows no ${direction} at ${registry}. Ask an admin to allow that host there, for any program.`,
  );
}
