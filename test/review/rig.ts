import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Runtime } from "../../src/index.ts";
import { tempFolder, tempHome, writeFiles } from "../support/machine.ts";

export const GIT_ENV = {
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_AUTHOR_NAME: "A",
  GIT_AUTHOR_EMAIL: "a@example.com",
  GIT_COMMITTER_NAME: "A",
  GIT_COMMITTER_EMAIL: "a@example.com",
};

export const COMMIT_ALL = "git init -qb main && git add -A && git commit -qm first";

const VIEW = `set -o pipefail; export LC_ALL=C
  { find . -mindepth 1 -name .git -prune -o -printf '%y %m %p %l\\0'
    find . -name .git -prune -o -type f -exec sha256sum -z {} +; } | sort -z | base64 -w0`;

/** Runs bash on the host. */
export function sh(cwd, script, options = {}) {
  const env = { ...process.env, ...GIT_ENV };
  return execFileSync("bash", ["-ec", `umask 022; ${script}`], { cwd, env, stdio: "pipe", ...options }).toString();
}

function parsed(view) {
  return Buffer.from(view, "base64").toString("latin1").split("\0").slice(0, -1);
}

/** Every path's type, mode, target and contents. */
export function viewOf(folder) {
  return parsed(sh(folder, VIEW));
}

/** As much of a view as git keeps: no folders, and one bit of a mode. */
export function asGitSees(view) {
  const plain = (line) => line.replace(/^f (\d+)/, (_, mode) => `f ${Number.parseInt(mode, 8) & 0o100 ? "x" : "-"}`);
  return view
    .filter((line) => !line.startsWith("d "))
    .map(plain)
    .sort();
}

/** The view of a copy of the folder, after `git apply`. */
export function patched(folder, patch) {
  const copy = tempFolder();
  // No patch can remove an empty folder, which may be in a file's way.
  sh(
    folder,
    `cp -a . "${copy}"; find "${copy}" -mindepth 1 -name .git -prune -o -type d -print0 | sort -rz | xargs -0r rmdir --ignore-fail-on-non-empty`,
  );
  if (patch.length > 0) sh(copy, "git apply --whitespace=nowarn", { input: patch });
  return asGitSees(viewOf(copy));
}

export function summary({ changes }) {
  return changes.map(
    ({ status, from, path, conflict }) => `${status} ${from ? `${from} ` : ""}${path}${conflict ? " !" : ""}`,
  );
}

export function realFolder(files = {}, script = "") {
  const folder = writeFiles(tempFolder("real"), files);
  sh(folder, script);
  return folder;
}

/** A running box with the folder under review at /work. */
export async function reviewOf(folder, { home = tempHome(), mounts = [], ...options } = {}) {
  const warnings = [];
  const runtime = await Runtime.open({ home, onWarning: (text) => warnings.push(text) });
  onTestFinished(() => runtime.close());
  const all = [{ source: folder, target: "/work", mode: "review" }, ...mounts];
  const box = await runtime.create({ name: "r", cwd: "/work", env: GIT_ENV, mounts: all, ...options });
  await box.start();
  const inBox = async (script) => (await box.run(["bash", "-ec", `umask 022; ${script}`], { check: true })).stdout;
  return {
    box,
    runtime,
    home,
    folder,
    warnings,
    inBox,
    onHost: (script) => sh(folder, script),
    read: (path) => fs.readFileSync(join(folder, path), "utf8"),
    boxView: async () => parsed(await inBox(VIEW)),
    changes: async (diffOptions) => summary(await box.diff(diffOptions)),
    /** Resolves to the error, having seen that nothing changed. */
    async refusal(applyOptions) {
      const before = viewOf(folder);
      const error = await box.apply(applyOptions).then(
        () => expect.unreachable("it was applied"),
        (failure) => failure,
      );
      expect(viewOf(folder)).toEqual(before);
      return error;
    },
  };
}

export function openReview(files, script, options) {
  return reviewOf(realFolder(files, script), options);
}

/** The box's own view, the patch and the apply all have to agree. */
export async function expectAgreement({ box, folder, boxView }) {
  const [wanted, diff] = [await boxView(), await box.diff()];
  expect(patched(folder, diff.patch)).toEqual(asGitSees(wanted));
  expect((await box.apply({ reviewed: diff.id })).changes).toEqual(diff.changes);
  expect(viewOf(folder)).toEqual(wanted);
  expect(await box.diff()).toMatchObject({ changes: [], patch: Buffer.alloc(0) });
  return diff;
}
