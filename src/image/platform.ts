// Which of an index's images suits a machine.
import { HoldfastError } from "../api/errors.ts";
import { fieldsOf, textOf } from "../support/json.ts";
import { printable } from "../support/text.ts";

export interface Platform {
  os: string;
  /** As Go names it, such as "amd64". */
  architecture: string;
  /** Empty for the plainest processor of its architecture. */
  variant: string;
}

const ARCHITECTURES = new Map([
  ["x64", "amd64"],
  ["x86_64", "amd64"],
  ["x86-64", "amd64"],
  ["aarch64", "arm64"],
]);
const PLAINEST = /^(amd64\/v1|arm64\/v?8(\.0)?)$/;
const MAX_WORD_CHARACTERS = 32;
const MAX_PLATFORMS_SHOWN = 20;

/** Null if it does not say. */
export function platformIn(value: unknown): Platform | null {
  const word = (name: string) => textOf(fieldsOf(value)[name]).slice(0, MAX_WORD_CHARACTERS).toLowerCase();
  const [os, variant] = [word("os"), word("variant")];
  const architecture = ARCHITECTURES.get(word("architecture")) ?? word("architecture");
  if (!os || !architecture) return null;
  return { os, architecture, variant: PLAINEST.test(`${architecture}/${variant}`) ? "" : variant };
}

export const THIS_PLATFORM: Platform = {
  os: "linux",
  architecture: ARCHITECTURES.get(process.arch) ?? process.arch,
  variant: "",
};

export function platformText({ os, architecture, variant }: Platform): string {
  return printable([os, architecture, variant].filter(Boolean).join("/"));
}

function suits(offered: Platform, wanted: Platform): boolean {
  return offered.os === wanted.os && offered.architecture === wanted.architecture;
}

export function checkPlatform(offered: Platform, wanted: Platform): void {
  if (!suits(offered, wanted)) throw wrongPlatform([offered], wanted);
}

/**
 * Those that may suit, best first: the plainest variant, since a later one needs instructions that this processor may
 * lack, and last those that do not say what they are for.
 */
export function rankByPlatform<T extends { platform: Platform | null }>(entries: readonly T[], wanted: Platform): T[] {
  const variant = (entry: T) => entry.platform?.variant ?? "";
  const suitable = entries.filter(({ platform }) => platform && suits(platform, wanted));
  suitable.sort((one, other) => Number(variant(one) > variant(other)) - Number(variant(one) < variant(other)));
  return [...suitable, ...entries.filter(({ platform }) => !platform)];
}

export function wrongPlatform(offered: readonly Platform[], wanted: Platform): HoldfastError {
  // Docker lists an image's attestations as being for "unknown/unknown".
  const names = [...new Set(offered.filter(({ os }) => os !== "unknown").map(platformText))];
  const shown = names.slice(0, MAX_PLATFORMS_SHOWN).join(", ") || "no platform";
  const here = platformText(wanted);
  return new HoldfastError(
    "unsupported",
    `The image is for ${shown}, and this machine is ${here}. Use one that was built for ${here}.`,
  );
}
