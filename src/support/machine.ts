import { readFileSync } from "node:fs";

/** The trimmed text of a small system file, or undefined if it cannot be read. */
export function readSetting(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8").trim();
  } catch {
    return undefined;
  }
}

let knownBootId: string | undefined;

/** Differs after every reboot of the machine. */
export function bootId(): string {
  knownBootId ??= readSetting("/proc/sys/kernel/random/boot_id") ?? "";
  return knownBootId;
}
