// Names those files when a box has ended, and when its changes are applied.
import { posix } from "node:path";
import type { ChangeSet } from "../../api/review.ts";
import type { BoxInfo } from "../../api/types.ts";
import { gitGuards } from "../../box/guards/git.ts";
import { unless } from "../../support/failures.ts";
import { isWithin, outermost } from "../../support/paths.ts";
import { GIT_RUNS_IT, NESTED_REPOSITORY, noticeRisks, RISKY_PATHS, type Risk, whyRisky } from "./kinds.ts";
import { scanForRisks } from "./scan.ts";

// Files are stamped by a clock that lags by up to a tick.
const CLOCK_TICK_MS = 10;

export function reportRisksInMounts({ mounts, driver, generation, createdAt, startedAt }: BoxInfo): void {
  // A guest could say that it started after its changes, or never.
  const [since, when] =
    driver === "vm" && generation > 0 ? [createdAt, "since the box was created"] : [startedAt, "while the box ran"];
  const writable = mounts.flatMap((mount) => ("source" in mount && mount.mode === "rw" ? [mount.source] : []));
  if (writable.length === 0 || since === null) return;
  const cwd = unless(["ENOENT"], () => process.cwd()) ?? "/";
  const shown = (path: string) =>
    (writable.some((source) => isWithin(cwd, source) && isWithin(path, source)) && posix.relative(cwd, path)) || path;
  const risks = scanForRisks(outermost([...new Set(writable)]), Date.parse(since) - CLOCK_TICK_MS);
  noticeRisks(
    `This changed ${when}`,
    risks.map(({ path, why }) => ({ path: shown(path), why })),
  );
}

export function reportRisksInChanges({ folder, changes }: ChangeSet, heading: string): void {
  const written = changes.filter(({ after }) => after && after.type !== "directory");
  if (written.length === 0) return;
  const guarded = unless(["limit_exceeded", "permission_denied"], () => gitGuards([folder])) ?? [];
  const riskOf = (path: string, isLink: boolean): string | undefined => {
    if (path.endsWith(".sample")) return undefined;
    if (guarded.some((guard) => isWithin(`${folder}/${path}`, guard.path))) return GIT_RUNS_IT;
    // No .git is ever applied, but git takes a folder of any name that has these.
    if (/(^|\/)HEAD$/.test(path)) return NESTED_REPOSITORY;
    const inner = isLink ? RISKY_PATHS.get(posix.basename(path).toLowerCase())?.[0] : undefined;
    return whyRisky(inner ?? path);
  };
  const risks = written.flatMap(({ path, after }): Risk[] => {
    const why = riskOf(path, after?.type === "symlink");
    return why ? [{ path, why }] : [];
  });
  noticeRisks(heading, risks);
}
