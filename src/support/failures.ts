import { getSystemErrorMap } from "node:util";
import { type ErrorCode, HoldfastError } from "../api/errors.ts";

const CODES: Record<string, ErrorCode> = {
  ENOENT: "not_found",
  EEXIST: "already_exists",
  EACCES: "permission_denied",
  EPERM: "permission_denied",
  EROFS: "permission_denied",
};

const HINTS: Record<string, string> = {
  ENOSPC: "Free some disk space and try again.",
  EMFILE: "Raise the limit with `ulimit -n`, or keep fewer boxes open.",
  EXDEV: "Copy it and remove the original, as `mv` does.",
  ENOTEMPTY: "Empty it first, or ask for a recursive removal.",
};

export function errorCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For a number that Linux gave, such as 2: its name ("ENOENT") and what it means. */
export function describeErrno(errno: number): { name: string; text: string } {
  const [name, text] = getSystemErrorMap().get(-Math.abs(errno)) ?? ["EUNKNOWN", `error ${errno}`];
  return { name, text };
}

// Beside the errors, so that users of the library are shown no field that is not promised.
const errnoNames = new WeakMap<object, string>();

/** Such as "ENOSPC", for what `errnoError` has made. */
export function errnoNameOf(error: unknown): string | undefined {
  return errnoNames.get(error as object);
}

/** `action` completes "Cannot …". */
export function errnoError(action: string, errno: number, cause?: unknown): HoldfastError {
  const { name, text } = describeErrno(errno);
  const message = [`Cannot ${action}: ${text} (${name}).`, HINTS[name]].filter(Boolean).join(" ");
  const error = new HoldfastError(CODES[name] ?? "io", message, cause ? { cause } : {});
  errnoNames.set(error, name);
  return error;
}

/** Puts one of Node's system errors into Holdfast's words. Anything else passes through. */
export function explained(action: string, error: unknown): unknown {
  const errno = (error as NodeJS.ErrnoException | null)?.errno;
  return typeof errno === "number" ? errnoError(action, errno, error) : error;
}

/** Runs a file call, giving undefined for the listed error codes. */
export function unless<T>(codes: readonly string[], call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (codes.includes(errorCode(error) ?? "")) return undefined;
    throw error;
  }
}

export function invalid(message: string): HoldfastError {
  return new HoldfastError("invalid_argument", message);
}
