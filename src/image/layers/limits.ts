// How far one layer or archive may inflate.
import { HoldfastError } from "../../api/errors.ts";
import { shownPath } from "../../keeper/trees/paths.ts";
import { invalid } from "../../support/failures.ts";
import { formatSize, parseSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";

// The largest layers in use hold a model's weights, at some 30 GiB, or a few hundred thousand files of packages.
const DEFAULT_MAX_BYTES = 64 * 1024 ** 3;
const DEFAULT_MAX_ENTRIES = 2_000_000;
const SIZE_VARIABLE = "HOLDFAST_MAX_UNPACK_SIZE";
const ENTRIES_VARIABLE = "HOLDFAST_MAX_UNPACK_ENTRIES";

export interface UnpackLimits {
  /** Of the uncompressed archive. */
  bytes: number;
  entries: number;
}

function setting(name: string, parse: (text: string) => number | undefined, example: string): number | undefined {
  const text = process.env[name]?.trim();
  const value = text ? parse(text) : undefined;
  if (!text || (value && Number.isSafeInteger(value))) return value;
  throw invalid(`${name} is ${quoted(text)}. Set it to something like ${example}, or unset it.`);
}

export function unpackLimits(): UnpackLimits {
  const parseCount = (text: string) => (/^\d+$/.test(text) ? Number(text) : undefined);
  return {
    bytes: setting(SIZE_VARIABLE, parseSize, "200g") ?? DEFAULT_MAX_BYTES,
    entries: setting(ENTRIES_VARIABLE, parseCount, "5000000") ?? DEFAULT_MAX_ENTRIES,
  };
}

function over(limit: string, variable: string): HoldfastError {
  return new HoldfastError(
    "limit_exceeded",
    `The archive unpacks to over ${limit}. If you trust it, raise ${variable}.`,
  );
}

export function tooLarge({ bytes }: UnpackLimits): HoldfastError {
  return over(formatSize(bytes), SIZE_VARIABLE);
}

export function tooManyEntries({ entries }: UnpackLimits): HoldfastError {
  return over(`${entries} files and folders`, ENTRIES_VARIABLE);
}

export function tooLargeToPack({ bytes }: UnpackLimits, path: Buffer): HoldfastError {
  const problem = `With ${shownPath(path)}, the files come to over the ${formatSize(bytes)} that a layer may hold.`;
  return new HoldfastError("limit_exceeded", `${problem} Delete some, or raise ${SIZE_VARIABLE}.`);
}
