import { accessSync, constants, existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";
import { getSystemErrorMap } from "node:util";
import { type ErrorCode, HoldfastError } from "../api/errors.ts";
import { quoted } from "./text.ts";

const CODES: Record<string, ErrorCode> = {
  ENOENT: "not_found",
  EEXIST: "already_exists",
  EACCES: "permission_denied",
  EPERM: "permission_denied",
  EROFS: "permission_denied",
};

const HINTS: Record<string, string> = {
  ENOSPC: "Free some disk space and try again.",
  EDQUOT: "Free some disk space and try again.",
  EROFS: "Mount that filesystem for writing, or use another.",
  ENFILE: "The whole machine is out of them. Stop some programs, or raise the sysctl fs.file-max.",
  EMFILE: "Raise the limit with `ulimit -n`, or keep fewer boxes open.",
  EXDEV: "Copy it and remove the original, as `mv` does.",
  ENOTEMPTY: "Empty it first, or ask for a recursive removal.",
};

const ENOSPC = 28;
// Node 20 has no name for it.
const EDQUOT = 122;

export function errorCode(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For a number that Linux gave, such as 2: its name ("ENOENT") and what it means. */
export function describeErrno(errno: number): { name: string; text: string } {
  if (Math.abs(errno) === EDQUOT) return { name: "EDQUOT", text: "disk quota exceeded" };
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

/** Node's recursive mkdir says ENOENT of a filesystem that is read-only or full. */
function whyUnmade(path: string): number | undefined {
  let folder = path;
  while (!existsSync(folder) && folder !== dirname(folder)) folder = dirname(folder);
  try {
    accessSync(folder, constants.W_OK);
    const { blocks, bavail, files, ffree } = statfsSync(folder);
    return (blocks > 0 && bavail === 0) || (files > 0 && ffree === 0) ? ENOSPC : undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).errno;
  }
}

/** Puts one of Node's system errors into Holdfast's words. Anything else passes through. */
export function explained(action: string, error: unknown): unknown {
  const { errno, code, syscall, path } = (error ?? {}) as NodeJS.ErrnoException;
  if (typeof errno !== "number") return error;
  const isMisnamed = syscall === "mkdir" && code === "ENOENT" && path;
  return errnoError(action, (isMisnamed && whyUnmade(path)) || errno, error);
}

/** For a failure that nobody has put into words. One of a file call gets them here. */
export function lastExplained(error: unknown): unknown {
  const { syscall, path } = (error ?? {}) as NodeJS.ErrnoException;
  return syscall && path ? explained(`use ${quoted(path)}`, error) : error;
}

/** For a reader that takes a failure for an absence. Being out of descriptors says nothing of the file. */
export function throwIfStarved(action: string, error: unknown): void {
  if (["EMFILE", "ENFILE"].includes(errorCode(error) ?? "")) throw explained(action, error);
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
