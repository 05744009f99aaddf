// Which images an org's callers may name.
import { HoldfastError } from "../../api/errors.ts";
import { SYSTEM } from "../../box/images/names.ts";
import { isLocalName, parseImageName } from "../../image/reference.ts";
import { digestPrefixIn } from "../../image/store/find.ts";

/** Refuses one that would have the gateway read its own machine's files, and without a look at them. */
export function checkImageName(given: string): string {
  const text = given.trim();
  if (isLocalName(text)) {
    throw new HoldfastError(
      "permission_denied",
      "A gateway takes no path of the host for an image. Push it to a registry. Or a platform admin can `holdfast pull` " +
        "it from the gateway's own files, and `holdfast tag` its digest.",
    );
  }
  if (text !== SYSTEM && !digestPrefixIn(text)) parseImageName(text);
  return text;
}
