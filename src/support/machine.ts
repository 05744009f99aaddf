import { readFileSync } from "node:fs";
import { throwIfStarved } from "./failures.ts";
import { quoted } from "./text.ts";

/** The trimmed text of a small system file, or undefined if it cannot be read. */
export function readSetting(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8").trim();
  } catch (error) {
    throwIfStarved(`read ${quoted(path)}`, error);
    return undefined;
  }
}

let knownBootId: string | undefined;

/** Differs after every reboot of the machine. */
export function bootId(): string {
  knownBootId ??= readSetting("/proc/sys/kernel/random/boot_id") ?? "";
  return knownBootId;
}
