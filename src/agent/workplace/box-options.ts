// What a new box for the tools is made with.
import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import type { CreateOptions, Mount } from "../../api/types.ts";
import { combined } from "../../box/additions.ts";
import { holdsHome, projectFolders } from "../../box/git/project-folders.ts";
import { gitOptions } from "../../box/git/settings.ts";
import { changeableSources } from "../../box/spec.ts";
import { invalid } from "../../support/failures.ts";
import { realPath, trace } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted, shortHash } from "../../support/text.ts";
import type { Plan } from "../plan.ts";

export const SESSION_LABEL = "holdfast.agent-session";
export const OPTIONS_LABEL = "holdfast.agent-options";

/** Absolute paths of the host, which count in whichever mount they turn up. */
export interface OwnFiles {
  /** A box may neither read nor change these. */
  secret: readonly string[];
  /** It may read these. */
  fixed: readonly string[];
}

async function mountOptions(plan: Plan, given: CreateOptions, warn: (message: string) => void): Promise<CreateOptions> {
  const { workspace, review, sandbox, allowHome } = plan;
  if (workspace === "/" || (holdsHome(workspace) && !allowHome)) {
    throw invalid(
      `The workspace ${quoted(workspace)} holds your whole account: its keys, and the files that your shell runs. ` +
        "Give a project's folder with --workspace, or pass --allow-home.",
    );
  }
  const mode = review ? "review" : sandbox === "read-only" ? "ro" : "rw";
  const { sources, checkout } = projectFolders(workspace, warn);
  const placed: CreateOptions = { cwd: workspace, mounts: sources.map((source) => ({ source, target: source, mode })) };
  const untrusted = changeableSources(combined(given, placed));
  const guarded = mode === "rw" ? checkout : undefined;
  return combined(await gitOptions({ folder: workspace, guarded, untrusted, more: [] }), placed);
}

/** Those of the paths that lie in these mounts, each by the name under which it does. */
export function pathsIn(mounts: readonly Mount[], paths: readonly string[]): string[] {
  const sources = mounts.flatMap((mount) => ("source" in mount ? realPath(mount.source) : []));
  const isMounted = (path: string) => sources.some((source) => isWithin(path, source));
  const namesOf = (path: string) => [`${realPath(dirname(path))}/${basename(path)}`, path, realPath(path)];
  return [...new Set(paths.filter(existsSync).flatMap((path) => namesOf(path).find(isMounted) ?? []))];
}

export function isWritable({ mode = "rw" }: Mount): boolean {
  return mode === "rw";
}

/** Only hiding guards the links on the way to a file, so a fixed one that is behind a link is hidden too. */
function guarding({ secret, fixed }: OwnFiles, mounts: readonly Mount[]): CreateOptions {
  const writable = mounts
    .filter(isWritable)
    .flatMap((mount) => ("source" in mount ? { ...mount, source: realPath(mount.source) } : []));
  const isLinked = (path: string) =>
    trace(path)?.hops.some(([link]) => writable.some(({ source }) => isWithin(link, source)));
  const asGiven = (path: string) =>
    writable.some(({ source }) => isWithin(path, source)) ? [path] : pathsIn(mounts, [path]);
  const hide = [
    ...pathsIn(mounts, secret),
    ...[...secret, ...fixed].filter(existsSync).filter(isLinked).flatMap(asGiven),
  ];
  const plain = pathsIn(
    writable,
    fixed.filter((path) => !isLinked(path)),
  ).filter((path) => !hide.some((hidden) => isWithin(path, hidden)));
  const readOnly = writable.flatMap(({ source, target }) =>
    plain
      .filter((path) => path !== source && isWithin(path, source))
      .map((path): Mount => ({ source: path, target: target + path.slice(source.length), mode: "ro" })),
  );
  return { hide, mounts: readOnly.filter(({ target }) => !mounts.some((mount) => mount.target === target)) };
}

/** It differs if the box would. */
export function fingerprintOf({ box, workdir }: Plan): string {
  return shortHash(
    JSON.stringify({ box: box ?? {}, workdir }, (name, value) => (name === "value" ? undefined : value)),
  );
}

export async function boxOptions(
  plan: Plan,
  sessionId: string,
  own: OwnFiles,
  warn: (message: string) => void,
): Promise<CreateOptions> {
  const given = typeof plan.box === "object" ? plan.box : {};
  const placed = plan.workdir === undefined ? await mountOptions(plan, given, warn) : {};
  const labels = { [SESSION_LABEL]: sessionId, [OPTIONS_LABEL]: fingerprintOf(plan) };
  const options = combined(placed, given, { entrypoint: [], labels });
  const fixed = [...own.fixed, ...(typeof given.policy === "string" ? [resolve(given.policy)] : [])];
  return combined(options, guarding({ ...own, fixed }, options.mounts ?? []));
}
