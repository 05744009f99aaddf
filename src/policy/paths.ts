// The one spelling of a request's path. It is both judged and sent, so a server cannot read it another way.

const MAX_PATH_BYTES = 4096;
const ENCODED_SLASH = "%2F";
const NEEDS_ESCAPE = /[^A-Za-z0-9\-._~!$&'()*+,=:@]/g;
// Some servers take a backslash for a slash.
const HIDDEN_DOT_SEGMENT = /(^|[/\\])\.\.?([/\\]|$)/;

export interface Target {
  /** An encoded slash is kept, as "%2F". */
  path: string;
  /** Untouched, with its "?"; or empty. */
  query: string;
}

/** `flaw` completes "The target …". */
export type BadTarget = { flaw: string };

/** Each character of the result is one byte, as a path need not be UTF-8. */
function decoded(segment: string): string {
  return segment.replace(/%(..)/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

function encoded(segment: string): string {
  return segment.replace(NEEDS_ESCAPE, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}

function canonicalPath(path: string): string | BadTarget {
  if (path.length > MAX_PATH_BYTES) return { flaw: `has a path of more than ${MAX_PATH_BYTES} bytes` };
  if (/%(?![\da-f]{2})/i.test(path)) return { flaw: 'has a "%" without two hex digits' };
  if (/%([01].|7f)/i.test(path)) return { flaw: "has an encoded control character" };
  const kept: string[] = [];
  let endsInSlash = false;
  for (const written of path.split("/")) {
    const [segment = ""] = decoded(written).split(";", 1);
    endsInSlash = segment === "" || segment === "." || segment === "..";
    if (segment === ".." && kept.pop() === undefined) return { flaw: "climbs above the root" };
    if (endsInSlash) continue;
    if (HIDDEN_DOT_SEGMENT.test(segment)) return { flaw: "hides a dot segment beside an encoded slash or a backslash" };
    kept.push(encoded(segment));
  }
  const canonical = `/${(endsInSlash ? [...kept, ""] : kept).join("/")}`;
  return canonical.length > MAX_PATH_BYTES ? { flaw: `has a path of more than ${MAX_PATH_BYTES} bytes` } : canonical;
}

/** Whether an encoded slash may stay is for the caller to decide, as that depends on the endpoint. */
export function canonicalTarget(target: string): Target | BadTarget {
  if (!target.startsWith("/")) return { flaw: 'does not begin with "/"' };
  if (/[^!-~]/.test(target)) return { flaw: "has a space, a control character or a byte that is not ASCII" };
  if (target.includes("#")) return { flaw: "has a fragment" };
  const [written = ""] = target.split("?", 1);
  const path = canonicalPath(written);
  return typeof path === "string" ? { path, query: target.slice(written.length) } : path;
}

export function hasEncodedSlash(path: string): boolean {
  return path.includes(ENCODED_SLASH);
}

/** A canonical path as a server would see it that decodes before it routes, and takes a backslash for a slash. */
export function withSlashesDecoded(path: string): string {
  return path.replace(/%2F|%5C/g, "/").replace(/\/{2,}/g, "/");
}
