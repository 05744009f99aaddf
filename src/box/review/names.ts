// Linux names are bytes. A path here is a string with one character for each byte. It starts at the top of a folder
// under review, which is itself "".
import { isUtf8 } from "node:buffer";
import { quoted } from "../../support/text.ts";

const CHARACTER_OR_BYTE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
const STRAY_BYTES = 0xdc00;
// What some filesystems leave out when they compare names.
const IGNORABLE = /\p{Default_Ignorable_Code_Point}/gu;
// Windows' filesystems drop final dots and spaces, give a file a short name too, and have streams after a colon.
const DOT_GIT = /(^|\\)(\.git|git~1)[. ]*($|[:\\])/i;
const ESCAPES: Record<string, string> = { "\t": "t", "\n": "n", "\r": "r", '"': '"', "\\": "\\" };

export function bytesOf(path: string): Buffer {
  return Buffer.from(path, "latin1");
}

/** As the public types give it. No byte is lost. */
export function textOf(path: string): string {
  return path.replace(CHARACTER_OR_BYTE, (found) => {
    const bytes = bytesOf(found);
    return isUtf8(bytes) ? bytes.toString() : String.fromCharCode(...[...bytes].map((byte) => STRAY_BYTES + byte));
  });
}

export function pathOf(text: string): string {
  return text.replace(/\P{ASCII}/gu, (found) => {
    const byte = found.charCodeAt(0) - STRAY_BYTES;
    return byte >= 0x80 && byte <= 0xff ? String.fromCharCode(byte) : Buffer.from(found).toString("latin1");
  });
}

export function joined(folder: string, path: string): string {
  return folder && path ? `${folder}/${path}` : folder || path;
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Whether `path` is `folder` or lies under it. */
export function liesIn(path: string, folder: string): boolean {
  return folder === "" || (path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/"));
}

/** Every folder that holds one of the paths, at any depth. */
export function foldersOver(paths: Iterable<string>): Set<string> {
  const folders = new Set<string>();
  for (let path of paths) {
    while (path !== "" && !folders.has(parentOf(path))) {
      path = parentOf(path);
      folders.add(path);
    }
  }
  return folders;
}

/** The order of a walk: what is in a folder comes straight after it. */
export function byWalk(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  const rank = (path: string) => (at >= path.length ? -2 : path[at] === "/" ? -1 : path.charCodeAt(at));
  return rank(a) - rank(b);
}

/** Whether any filesystem would take this name for ".git". */
export function isDotGit(name: string): boolean {
  const folded = /^[ -~]*$/.test(name) ? name : textOf(name).replace(IGNORABLE, "").normalize("NFKC").toUpperCase();
  return DOT_GIT.test(folded);
}

/** What an apply calls a file until it is in its place. */
export function draftName(id: string, index: number): string {
  return `.holdfast-draft-${id}-${index}`;
}

export function isDraft(name: string): boolean {
  return /^\.holdfast-draft-[0-9a-f]{12}-\d+$/.test(name);
}

/** In C's quotes, as git reads a path. */
export function inQuotes(path: string): string {
  const escaped = path.replace(
    /[^ -~]|["\\]/g,
    (byte) => `\\${ESCAPES[byte] ?? byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return `"${escaped}"`;
}

/** For a message. */
export function shown(path: string): string {
  return quoted(textOf(path));
}
