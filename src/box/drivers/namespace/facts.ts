// What about this machine decides whether boxes can start.
import { existsSync } from "node:fs";
import { release } from "node:os";
import { readSetting } from "../../../support/machine.ts";
import { isWithin } from "../../../support/paths.ts";
import { type IdScheme, idScheme } from "./ids.ts";
import { parseMountTable } from "./mount-table.ts";

export interface Facts {
  home: string;
  kernel: string;
  isRoot: boolean;
  ids: IdScheme;
  /** Null where the kernel has no user namespaces. */
  maxUserNamespaces: number | null;
  /** Debian's own switch. */
  unprivilegedCloneOff: boolean;
  appArmorRestricts: boolean;
  inContainer: boolean;
  inBox: boolean;
  homeIsNoexec: boolean;
}

function isNoexec(path: string): boolean {
  const mounts = parseMountTable(readSetting("/proc/self/mountinfo") ?? "");
  // The sort is stable, so of two mounts on one point the later one counts.
  const holding = mounts.filter(({ point }) => isWithin(path, point)).sort((a, b) => a.point.length - b.point.length);
  return holding.at(-1)?.options.includes("noexec") ?? false;
}

export function gatherFacts(home: string): Facts {
  const maxUserNamespaces = readSetting("/proc/sys/user/max_user_namespaces");
  return {
    home,
    kernel: release(),
    isRoot: process.geteuid?.() === 0,
    ids: idScheme(),
    maxUserNamespaces: maxUserNamespaces === undefined ? null : Number(maxUserNamespaces),
    unprivilegedCloneOff: readSetting("/proc/sys/kernel/unprivileged_userns_clone") === "0",
    appArmorRestricts: readSetting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") === "1",
    inContainer: ["/.dockerenv", "/run/.containerenv"].some((path) => existsSync(path)),
    inBox: readSetting("/proc/1/cmdline")?.startsWith("holdfast-keeper\0") ?? false,
    homeIsNoexec: isNoexec(`${home}/bin`),
  };
}
