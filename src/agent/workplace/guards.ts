// Keeps a box from the files that say how the agent runs. One that could change them would choose how it runs next.
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { BoxInfo, CreateOptions, HostMount, Mount } from "../../api/types.ts";
import { invalid } from "../../support/failures.ts";
import { readPlainFile } from "../../support/files.ts";
import { realPath, trace } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { SecretMask } from "../mask.ts";

const MAX_SETTINGS_BYTES = 1024 * 1024;

/** Absolute paths of the host, which count in whichever mount they turn up. */
export interface OwnFiles {
  /** A box may neither read nor change these. */
  secret: readonly string[];
  /** It may read these. */
  fixed: readonly string[];
}

function fromHost(mounts: readonly Mount[]): { all: HostMount[]; writable: HostMount[] } {
  const all = mounts.flatMap((mount) => ("source" in mount ? { ...mount, source: realPath(mount.source) } : []));
  return { all, writable: all.filter(({ mode = "rw" }) => mode === "rw") };
}

function isMounted(path: string, mounts: HostMount[]): boolean {
  return mounts.some(({ source }) => isWithin(path, source));
}

/** Those of the paths that lie in these mounts, each by the name under which it does. */
function pathsIn(mounts: HostMount[], paths: readonly string[]): string[] {
  const namesOf = (path: string) => [path, `${realPath(dirname(path))}/${basename(path)}`, realPath(path)];
  const found = paths.filter(existsSync).flatMap((path) => namesOf(path).find((name) => isMounted(name, mounts)) ?? []);
  return [...new Set(found)];
}

/** What a new box with these mounts needs besides. */
export function guarding({ secret, fixed }: OwnFiles, mounts: readonly Mount[]): CreateOptions {
  const { all, writable } = fromHost(mounts);
  // Only hiding guards the links on the way to a file.
  const linked = fixed.filter((path) => trace(path)?.hops.some(([link]) => isMounted(link, writable)));
  const hide = pathsIn(all, [...secret, ...linked]);
  const shown = pathsIn(writable, fixed).filter((path) => !hide.some((hidden) => isWithin(path, hidden)));
  const readOnly = writable.flatMap(({ source, target }) =>
    shown
      .filter((path) => isWithin(path, source))
      .map((path): Mount => ({ source: path, target: target + path.slice(source.length), mode: "ro" })),
  );
  return { hide, mounts: readOnly.filter(({ target }) => !mounts.some((mount) => mount.target === target)) };
}

/** Nothing can be hidden from a box that exists. It throws if that can read the key, and gives the paths that it can change. */
export function exposedIn(
  { name, mounts, hide }: BoxInfo,
  { secret, fixed }: OwnFiles,
  home: string,
  mask: SecretMask,
): string[] {
  const { all, writable } = fromHost(mounts);
  const inView = (among: HostMount[]) =>
    pathsIn(among, [...secret, ...fixed]).filter(
      (path) => ![realPath(home), ...hide].some((hidden) => isWithin(path, hidden)),
    );
  const telling = inView(all).find((path) => mask.finds(readPlainFile(path, MAX_SETTINGS_BYTES) ?? ""));
  if (!telling) return inView(writable);
  throw invalid(
    `The box ${quoted(name)} can read ${quoted(telling)}, which holds the key. Move that out of its mounts.`,
  );
}
