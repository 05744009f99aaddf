import { quoted } from "../../support/text.ts";
import { ANY_PROGRAM, type Entry } from "../model.ts";
import { type ReadEndpoint, readEndpoint } from "./endpoint.ts";
import type { Spot } from "./findings.ts";
import type { WrittenEntry } from "./format.ts";
import { checkGlob } from "./path-globs.ts";

/** Begins the key of the entry that a provider's profile adds. */
export const PROVIDER_PREFIX = "_provider_";

function checkProgram(path: string, at: Spot): void {
  if (path.includes("*") && !checkGlob(path, at)) return;
  if (!/^(\/|\*\*(\/|$)|\{.*\*)/.test(path)) {
    const wayOut = `Give its whole path in the box, such as "/usr/bin/curl", or "${ANY_PROGRAM}" for any program.`;
    at.warn(`The program ${quoted(path)} never matches, as it is not an absolute path. ${wayOut}`);
  } else if (/\/\.{0,2}(\/|$)/.test(path)) {
    const wayOut = 'Write it with no "//", "." or "..", and end a folder with "/**".';
    at.warn(`The program ${quoted(path)} never matches, as no executable has such a path. ${wayOut}`);
  }
}

export function readEntry(
  key: string,
  { endpoints = [], binaries = [] }: WrittenEntry,
  at: Spot,
  bindsSecrets = false,
): { entry: Entry; endpoints: ReadEndpoint[] } {
  if (at.isWhole && endpoints.length > 0 && binaries.length === 0) {
    const wayOut = `List them in "binaries", with the path "${ANY_PROGRAM}" for any.`;
    at.in("binaries").warn(`No program is listed, so none can reach these endpoints. ${wayOut}`);
  }
  const programs: string[] = [];
  for (const [{ path, harness }, spot] of binaries) {
    if (harness) spot.in("harness").warn('"harness" no longer has any effect. Remove it.', "key");
    if (!path) continue;
    checkProgram(path, spot.in("path"));
    programs.push(path);
  }
  const read = endpoints.map(([written, spot]) => readEndpoint(written, spot, bindsSecrets));
  return { entry: { key, endpoints: read.map(({ endpoint }) => endpoint), programs }, endpoints: read };
}
