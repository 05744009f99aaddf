// The files that a launch reads and writes on the host, where they lie in a folder that a box or a repository controls.
import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import type { OwnFiles } from "../../agent/workplace/guards.ts";
import type { McpServer } from "../../api/agent.ts";
import { explained, invalid, unless } from "../../support/failures.ts";
import { readPlainFile } from "../../support/files.ts";
import { realPath, trace } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { type Warn, withHome } from "./config.ts";
import { MAX_FILE_BYTES, readSettingsFile, type Settings } from "./settings.ts";

const SIGNS_OF_SECRETS = [
  /api[\s_-]{0,8}key["']?\s*=|headers|"env"/i,
  // A URL's query, or its password.
  /[?&][\w.-]{1,64}=|:\/\/[^/\s"']{1,1024}@/,
  // An argument of an MCP server's.
  /"[\w-]{0,64}(key|token|secret|password)=|"-[\w-]{0,64}(key|token|secret|password)"/i,
];

function mayHoldSecrets(path: string): boolean {
  const text = readPlainFile(path, MAX_FILE_BYTES)?.replaceAll("\0", "") ?? "";
  return SIGNS_OF_SECRETS.some((sign) => sign.test(text));
}

/** Real paths of the folders whose contents are not the user's own word. */
export type Untrusted = readonly string[];

function linkIn(path: string, untrusted: Untrusted): string | undefined {
  const links = trace(resolve(path))?.hops.map(([link]) => link);
  return links?.find((link) => untrusted.some((folder) => isWithin(link, folder)));
}

export function leadsInto(path: string, untrusted: Untrusted): boolean {
  return !!linkIn(path, untrusted) || untrusted.some((folder) => isWithin(realPath(resolve(path)), folder));
}

/** A box that could change these would choose the next run's endpoint, its policy, or its programs on the host. */
export function ownFiles(settings: (string | undefined)[], others: string[]): OwnFiles {
  const paths = settings.flatMap((path) => (path === undefined ? [] : resolve(path)));
  // A hidden file looks emptied to git, so no more are hidden than have to be.
  const secret = paths.filter(mayHoldSecrets);
  return { secret, fixed: [...paths.filter((path) => !secret.includes(path)), ...others.map((path) => resolve(path))] };
}

/** Those in the workspace are left to be read where the tools run, since a link there could lead to any file. */
export function usersInstructions(config: Settings, workspace: string, untrusted: Untrusted) {
  const found = { paths: [] as string[], inWorkspace: [] as string[] };
  for (const written of config.list("instructions") ?? []) {
    const path = resolve(realPath(dirname(config.file)), withHome(written));
    const link = linkIn(path, untrusted);
    if (isWithin(path, workspace)) found.inWorkspace.push(relative(workspace, path));
    else if (link)
      throw invalid(
        `The instructions ${quoted(path)} are behind the link ${quoted(link)}, which a box can change. Name the file itself.`,
      );
    else found.paths.push(path);
  }
  return { ...found, texts: found.paths.map((path) => readSettingsFile(path).trim()) };
}

export function warnOfServersIn(untrusted: Untrusted, servers: Record<string, McpServer>, warn: Warn): void {
  for (const [name, { command, args = [], cwd = "/" }] of Object.entries(servers)) {
    if (!command) continue;
    const isFile = (path: string) =>
      unless(["ENOENT", "ENOTDIR", "ENAMETOOLONG", "EACCES", "ELOOP"], () => statSync(path).isFile());
    const files = [command, ...args].map((word) => resolve(cwd, word)).filter(isFile);
    const exposed = [cwd, ...files].find((path) => leadsInto(path, untrusted));
    if (exposed)
      warn(`The MCP server ${quoted(name)} runs on the host from ${quoted(exposed)}, which the box can change.`);
  }
}

function checkPatchFile(path: string, untrusted: Untrusted): void {
  const link = linkIn(path, untrusted);
  if (link)
    throw invalid(`--patch-out would follow ${quoted(link)}, a link that could lead anywhere. Give another path.`);
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory() || path === "") throw invalid(`--patch-out takes a file, and ${quoted(path)} is not one.`);
    accessSync(stats ? path : dirname(path), constants.W_OK);
  } catch (error) {
    throw explained(`write the patch ${quoted(path)}`, error);
  }
}

/**
 * It would be a pity to learn of a slip after an hour's work. And however a new session ends, a harness must not find
 * another task's patch there.
 */
export function preparePatchFile(path: string, isResumed: boolean, untrusted: Untrusted): void {
  checkPatchFile(path, untrusted);
  const isPlain = statSync(path, { throwIfNoEntry: false })?.isFile() ?? true;
  if (isPlain && !isResumed) writePatchFile(path, Buffer.alloc(0), untrusted);
}

export function writePatchFile(path: string, patch: Buffer, untrusted: Untrusted): void {
  checkPatchFile(path, untrusted);
  try {
    writeFileSync(path, patch);
  } catch (error) {
    throw explained(`write the patch ${quoted(path)}`, error);
  }
}
