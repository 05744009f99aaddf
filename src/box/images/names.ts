import { HoldfastError } from "../../api/errors.ts";
import { quoted } from "../../support/text.ts";

/** The image that is the machine's own software. */
export const SYSTEM = "system";

export function missingImage(image: string): HoldfastError {
  return new HoldfastError(
    "not_found",
    `There is no image ${quoted(image)} here. Pull it; \`holdfast images\` lists those there are.`,
  );
}
