// The small files of JSON that a review keeps.

import { closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { HoldfastError } from "../../../api/errors.ts";
import { explained, unless } from "../../../support/failures.ts";
import { type Form, parseStored } from "../../../support/stored.ts";
import { quoted } from "../../../support/text.ts";

const VERSION = 1;

export function damaged(path: string): HoldfastError {
  return new HoldfastError(
    "corrupt",
    `${quoted(path)} is missing or damaged, so there is no telling what has changed since the box was created. ` +
      "Copy its work out with `holdfast cp`.",
  );
}

/** Undefined if there is no such file. */
export function readStored<T>(path: string, form: Form): T | undefined {
  let text: string | undefined;
  try {
    text = unless(["ENOENT"], () => readFileSync(path, "utf8"));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  if (text === undefined) return undefined;
  const stored = parseStored<T>(text, quoted(path), { version: VERSION, form });
  if (stored) return stored;
  throw damaged(path);
}

/** The file is replaced, never changed, so forks can share it by a hard link. */
export function writeStored(path: string, value: object): void {
  try {
    const fd = openSync(`${path}.draft`, "w", 0o600);
    try {
      writeFileSync(fd, `${JSON.stringify({ version: VERSION, ...value })}\n`);
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    renameSync(`${path}.draft`, path);
  } catch (error) {
    throw explained(`write ${quoted(path)}`, error);
  }
}
