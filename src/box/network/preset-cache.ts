// npm and pip take several times as long to answer as a box takes to start, so their answers are kept.

import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { ignore } from "../../support/async.ts";
import { replaceFile } from "../../support/files.ts";
import { readSetting } from "../../support/machine.ts";
import { type Form, parseMemo } from "../../support/stored.ts";
import type { Preset } from "./preset-sources.ts";

const CACHE_VERSION = 1;
// For what no file shows, such as a version manager's shim that now leads elsewhere.
const LONGEST_LIFE_MS = 24 * 3600 * 1000;
// These differ from one shell to the next. Any other variable could be named in a tool's settings.
const PASSING_VARIABLES = /^(_|(OLD)?PWD|SHLVL|INIT_CWD|WINDOWID|TMUX.*|SSH_.*|TERM.*)$/;

export interface Answer {
  preset: Preset;
  /** The files that it came from, or would have if they existed. With none, it is not kept. */
  files: string[];
}

interface Kept {
  version: number;
  environment: string;
  askedAt: number;
  stamps: [path: string, stamp: string][];
  preset: Preset;
}

function environmentHash(path: string[]): string {
  const variables = Object.entries({ ...process.env, PATH: path }).filter(([name]) => !PASSING_VARIABLES.test(name));
  return createHash("sha256").update(JSON.stringify(variables.sort())).digest("hex");
}

function look(path: string): { stamp: string; changedAt: number } {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return { stamp: `${ino}:${size}:${ctimeMs}`, changedAt: ctimeMs };
  } catch {
    return { stamp: "", changedAt: 0 };
  }
}

function keptIn(file: string, environment: string): Preset | undefined {
  const preset: Form = { places: ["string"], hostPorts: ["number"], env: {}, warnings: ["string"] };
  const kept = parseMemo<Kept>(readSetting(file), CACHE_VERSION, { stamps: [["string"]], preset });
  const isCurrent = kept?.environment === environment && Math.abs(Date.now() - kept.askedAt) < LONGEST_LIFE_MS;
  return isCurrent && kept.stamps.every(([path, stamp]) => look(path).stamp === stamp) ? kept.preset : undefined;
}

/** `searched` is where the tool is looked for. */
export async function keptOrAsked(file: string, searched: string[], ask: () => Promise<Answer>): Promise<Preset> {
  const [environment, askedAt] = [environmentHash(searched), Date.now()];
  const kept = keptIn(file, environment);
  if (kept) return kept;
  const { preset, files } = await ask();
  // A file that changed meanwhile may not be what the tool read.
  if (files.length === 0 || files.some((path) => look(path).changedAt >= askedAt)) return preset;
  const stamps = files.map((path): [string, string] => [path, look(path).stamp]);
  await replaceFile(
    file,
    JSON.stringify({ version: CACHE_VERSION, environment, askedAt, stamps, preset } satisfies Kept),
  ).catch(ignore);
  return preset;
}
