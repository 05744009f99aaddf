// The part of a policy that the kernel enforces: its paths and its user.
import { posix } from "node:path";
import { type Account, parseAccounts } from "../../image/accounts.ts";
import { Catalog } from "../../image/store/catalog.ts";
import type { Policy } from "../../policy/model.ts";
import { realPath } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { searchPathOf } from "../commands.ts";
import type { Base, BoxSpec } from "../spec.ts";
import type { GrantedPath, Restrictions } from "./spec.ts";

const SANDBOX: Account = { name: "sandbox", uid: 998, gid: 998, home: "/sandbox" };

// What the format adds for a box that has a network, so that names and certificates work.
const FOR_NETWORK = { read: ["/usr", "/lib", "/etc", "/app", "/var/log", "/proc"], write: ["/tmp"] };
// These hold nothing, or only the box's own terminals, and hardly a program runs without them.
const DEVICES = { read: ["/dev/random", "/dev/urandom"], write: ["/dev/null", "/dev/zero", "/dev/tty", "/dev/pts"] };
const NEVER_MADE = /^\/(dev|proc|sys)(\/|$)/;

export function policyAccount({ user, group }: Policy, sandbox = SANDBOX): Account | null {
  if (user === null && group === null) return null;
  const uid = Number(user) || sandbox.uid;
  const usualGid = uid === sandbox.uid ? sandbox.gid : uid;
  return { ...sandbox, uid, gid: group === null ? usualGid : Number(group) || sandbox.gid };
}

/** An image's own account of that name owns its files, so it is taken unless it has root's ids. */
export function sandboxAccount(home: string, { system, image }: Base): Account {
  const survey = image && !system ? new Catalog(home).record(image.digest)?.survey : null;
  const own = parseAccounts(survey?.passwd ?? "", "").users.find(({ name }) => name === SANDBOX.name);
  return own?.uid && own.gid ? own : SANDBOX;
}

function grantedPaths(
  files: NonNullable<Policy["files"]>,
  { cwd, inlineFiles, memoryFolders = [] }: BoxSpec,
  hasNetwork: boolean,
): GrantedPath[] {
  const granted = (paths: string[], access: "read" | "write", optional: boolean): GrantedPath[] =>
    paths.map((written) => {
      const path = posix.resolve(written);
      return { path, access, optional, make: access === "write" && !optional && !NEVER_MADE.test(path) };
    });
  // A working folder of "/" would make everything writable.
  const workdir = files.includeWorkdir && cwd !== "/" ? [cwd] : [];
  const listed = [
    ...granted(files.readOnly, "read", false),
    ...granted([...files.readWrite, ...workdir], "write", false),
  ];
  const added = [
    DEVICES,
    { read: Object.keys(inlineFiles), write: memoryFolders },
    ...(hasNetwork ? [FOR_NETWORK] : []),
  ]
    .flatMap(({ read, write }) => [...granted(read, "read", true), ...granted(write, "write", true)])
    .filter(({ path }) => !listed.some((other) => other.path === path));

  return [...listed, ...added];
}

function reaches(paths: readonly GrantedPath[], place: string): boolean {
  return paths.length === 0 || paths.some(({ path }) => isWithin(place, path) || isWithin(path, place));
}

export function restrictionsOf(policy: Policy | null, spec: BoxSpec, hasNetwork: boolean): Restrictions | null {
  if (!policy || (!policy.files && !policyAccount(policy))) return null;
  const paths = policy.files ? grantedPaths(policy.files, spec, hasNetwork) : [];
  return {
    paths,
    required: policy.landlock === "hard_requirement",
    fixedUser: policyAccount(policy) !== null,
    // A shell would pick a program that it can see but not run, and stop there.
    searchPath: searchPathOf(spec).filter((folder) => reaches(paths, folder) || reaches(paths, realPath(folder))),
  };
}

export function restrictionWarnings({ restrictions, mounts }: BoxSpec): string[] {
  const paths = restrictions?.paths ?? [];
  const hidden = mounts.filter(({ target }) => !reaches(paths, target));
  const covers = (outer: GrantedPath, inner: GrantedPath) =>
    outer.access === "write" && inner.access === "read" && !inner.optional && isWithin(inner.path, outer.path);
  const overridden = paths.filter((inner) => paths.some((outer) => covers(outer, inner)));
  return [
    ...hidden.map(({ target }) => `The mount at ${quoted(target)} cannot be reached. List it in filesystem_policy.`),
    ...overridden.map(({ path }) => `${quoted(path)} is writable despite read_only, as it is in a writable folder.`),
  ];
}

/** What `next` changes of `before` that cannot wait for the next boot, if anything. Added paths can. */
export function fixedPartChanged(before: Policy | null, next: Policy): string | undefined {
  const [had, has] = [before?.files ?? null, next.files];
  if (JSON.stringify(before && policyAccount(before)) !== JSON.stringify(policyAccount(next))) return "process";
  if (!had || !has) return had === has ? undefined : "filesystem_policy";
  if (before?.landlock !== next.landlock) return "landlock";
  if (had.includeWorkdir !== has.includeWorkdir) return "filesystem_policy.include_workdir";
  if (had.readWrite.some((path) => !has.readWrite.includes(path))) return "filesystem_policy.read_write";
  const readable = [...has.readOnly, ...has.readWrite];
  return had.readOnly.some((path) => !readable.includes(path)) ? "filesystem_policy.read_only" : undefined;
}
