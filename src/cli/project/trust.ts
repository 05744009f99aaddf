// A cloned repository, or a box, may have written holdfast.yaml. So it counts only as it was when the user trusted it.
import { existsSync, lstatSync, rmSync } from "node:fs";
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { defaultHome, openHome } from "../../box/home.ts";
import { MAX_DOCUMENT_BYTES } from "../../policy/read/plain-data.ts";
import { explained, invalid, unless } from "../../support/failures.ts";
import { readBounded, replaceFile } from "../../support/files.ts";
import { readSetting } from "../../support/machine.ts";
import { printable, quoted, shortHash } from "../../support/text.ts";
import { loadFormats } from "../bundles/load.ts";
import { projectTop } from "../here.ts";
import { confirm, isAttended } from "../questions.ts";
import { notice, standard, warn } from "../report.ts";
import { effectsOf, holdsBack, PROJECT_FILE, type Project } from "./model.ts";

const TRUST_VERSION = 1;
const TRUST_FOLDER = "trusted";

interface Trust {
  version: number;
  path: string;
  /** The file's bytes, in base64. */
  content: string;
  /** These cover what it draws from elsewhere: its policy, and where its mounts really lead. */
  effects: string[];
  hide: string[];
  holdsBack: boolean;
}

export interface Candidate {
  project: Project;
  trust: Trust;
  /** What was last trusted at that path. */
  before: Trust | undefined;
}

function trustFile(path: string): string {
  return `${openHome(defaultHome())}/${TRUST_FOLDER}/${shortHash(path)}.json`;
}

/** One that is damaged, or from a newer release, only means that the user is asked again. */
function storedTrust(path: string): Trust | undefined {
  try {
    const trust = JSON.parse(readSetting(trustFile(path)) ?? "null") as Trust | null;
    return trust?.version === TRUST_VERSION && trust.path === path ? trust : undefined;
  } catch {
    return undefined;
  }
}

/** From the current folder up: to its repository's top, or all the way. */
function possiblePaths(
  topOf: (folder: string) => string = () => "/",
  start = unless(["ENOENT"], () => process.cwd()),
): string[] {
  if (start === undefined) return [];
  const folders = [start];
  for (let folder = start, top = topOf(start); folder !== top; ) {
    folder = posix.dirname(folder);
    folders.push(folder);
  }
  return folders.map((folder) => posix.join(folder, PROJECT_FILE));
}

function isThere(path: string): boolean {
  return !!unless(["EACCES"], () => lstatSync(path, { throwIfNoEntry: false }));
}

export function findProjectFile(): string | undefined {
  return possiblePaths(projectTop).find(isThere);
}

export async function candidateAt(path: string): Promise<Candidate> {
  // A link could have a secret of the user's quoted in an error, and a FIFO would never end.
  if (!lstatSync(path).isFile())
    throw invalid(`${quoted(path)} is not a plain file. Replace it, or pass --no-project-config.`);
  let content: Buffer;
  try {
    content = readBounded(path, MAX_DOCUMENT_BYTES);
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  const project = (await loadFormats()).readProject(path, content);
  const trust = {
    version: TRUST_VERSION,
    path,
    content: content.toString("base64"),
    effects: effectsOf(project),
    hide: project.hide ?? [],
    holdsBack: holdsBack(project),
  };
  return { project, trust, before: storedTrust(path) };
}

export function isTrusted({ trust, before }: Candidate): boolean {
  return JSON.stringify(trust) === JSON.stringify(before);
}

export function showEffects({ trust: { path, effects }, before }: Candidate): void {
  const lines = [
    ...effects.map((effect) => `${before && !before.effects.includes(effect) ? "+" : " "} ${effect}`),
    ...(before?.effects ?? []).flatMap((effect) => (effects.includes(effect) ? [] : `- ${effect}`)),
  ];
  notice(`${quoted(path)} gives every box that is started here${lines.length > 0 ? ":" : " nothing."}`);
  standard("stderr").write(lines.map((line) => `  ${printable(line)}\n`).join(""));
}

export function grantTrust({ trust }: Candidate): Promise<void> {
  return replaceFile(trustFile(trust.path), `${JSON.stringify(trust)}\n`);
}

/** Returns the path of the file that had it, if any. That need not exist any more. */
export function revokeTrust(): string | undefined {
  const path = possiblePaths().find(storedTrust);
  if (path) rmSync(trustFile(path), { force: true });
  return path;
}

/** Those of a folder and of the folders above it, nearest first. */
function trustsOver(folder?: string): Trust[] {
  if (!existsSync(`${defaultHome()}/${TRUST_FOLDER}`)) return [];
  return possiblePaths(undefined, folder).flatMap((path) => storedTrust(path) ?? []);
}

/** A box can delete the file, or make a subfolder look like another project, and the next must not gain by that. */
function heedOther({ path, hide, holdsBack }: Trust, own: string | undefined): void {
  const isMissed = holdsBack && (own === undefined || path.length > own.length);
  if (isThere(path)) {
    if (isMissed)
      warn(`${quoted(path)} does not count here, but for what it hides. For the rest, start in its folder.`);
  } else if (isMissed) {
    throw new HoldfastError(
      "permission_denied",
      `${quoted(path)} has gone, and a box would be the freer without it. Put it back, run ` +
        "`holdfast trust --revoke`, or pass --no-project-config.",
    );
  } else if (hide.length > 0) {
    warn(`${quoted(path)} has gone. What it hid stays hidden, until you run \`holdfast trust --revoke\`.`);
  }
}

/** What the trusted files of a folder, and of those above it, keep from boxes. */
export function hiddenByTrust(folder: string): string[] {
  return trustsOver(folder).flatMap(({ hide }) => hide);
}

/** Asks if there is someone to ask. */
export async function trustedProject(): Promise<Project | undefined> {
  const path = findProjectFile();
  const project = path === undefined ? undefined : await trustedAt(path);
  const others = trustsOver().filter((trust) => trust.path !== path);
  for (const trust of others) heedOther(trust, path);
  const hide = others.flatMap((trust) => trust.hide);
  return hide.length === 0 ? project : { folder: "/", ...project, hide: [...hide, ...(project?.hide ?? [])] };
}

async function trustedAt(path: string): Promise<Project> {
  const candidate = await candidateAt(path);
  if (isTrusted(candidate)) return candidate.project;

  const state = candidate.before ? "has changed since you trusted it" : "is not trusted yet";
  if (isAttended()) {
    showEffects(candidate);
    if (await confirm(`It ${state}. Trust it?`, false)) return grantTrust(candidate).then(() => candidate.project);
  }
  throw new HoldfastError(
    "permission_denied",
    `${quoted(path)} ${state}. Read it and run \`holdfast trust\`, or pass --no-project-config to do without it.`,
  );
}
