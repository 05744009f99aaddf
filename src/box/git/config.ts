// Reads git's configuration files without running git, which would take as long as a box's start.
import { homedir } from "node:os";
import { posix } from "node:path";
import { readPlainFile } from "../../support/files.ts";
import { realPath } from "../../support/links.ts";

// For a file and all that it includes. A repository with 10,000 tracked branches has about 1 MiB.
const MAX_BYTES = 2 * 1024 * 1024;
// Git's own limit is a depth of 10. This bounds their number too.
const MAX_FILES = 64;

const HEADING = String.raw`\[\s*([\w.-]+)(?:\s+"((?:[^"\\\n]|\\.)*)")?\s*\]`;
const VALUE = String.raw`(?:[^"\\\n#;]|\\[^]|"(?:[^"\\\n]|\\[^])*")*`;
const TOKEN = new RegExp(String.raw`[#;].*|${HEADING}|([a-z][a-z\d-]*)[ \t]*(?:=(${VALUE}))?`, "gi");
const ESCAPES: Record<string, string> = { n: "\n", t: "\t", b: "\b", "\n": "" };

/** The key is as git prints it: in lower case, but for a subsection. */
export type Setting = [key: string, value: string];

function parseConfig(text: string): Setting[] {
  const settings: Setting[] = [];
  let section = "";
  // Each key repeats its section, so a short file could otherwise take gigabytes.
  let room = 64 * 1024 + 4 * text.length;
  for (const [, name, subsection, key, written = "true"] of text.replaceAll("\r\n", "\n").matchAll(TOKEN)) {
    if (name) section = name.toLowerCase() + (subsection === undefined ? "" : `.${subsection.replace(/\\(.)/g, "$1")}`);
    if (!key) continue;
    room -= section.length;
    if (room < 0) break;
    const value = written.trim().replace(/"|\\(.)/gs, (_, escaped = "") => ESCAPES[escaped] ?? escaped);
    settings.push([`${section}.${key.toLowerCase()}`, value]);
  }
  return settings;
}

export function formatConfig(settings: readonly Setting[]): string {
  const inQuotes = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const entry = ([key, value]: Setting) => {
    const [, section, subsection, name] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/s.exec(key) ?? [];
    return `[${section}${subsection === undefined ? "" : ` ${inQuotes(subsection)}`}]\n\t${name} = ${inQuotes(value)}\n`;
  };
  return settings.map(entry).join("");
}

/** A path in a setting. A relative one starts at `base`. */
export function settingPath(value: string, base: string): string {
  return posix.resolve(base, value.startsWith("~/") ? homedir() + value.slice(1) : value);
}

export function usersConfigFiles(): string[] {
  const { GIT_CONFIG_GLOBAL, GIT_CONFIG_NOSYSTEM, GIT_CONFIG_SYSTEM, XDG_CONFIG_HOME } = process.env;
  const usual = [`${XDG_CONFIG_HOME || `${homedir()}/.config`}/git/config`, `${homedir()}/.gitconfig`];
  return [
    ...(GIT_CONFIG_NOSYSTEM ? [] : [GIT_CONFIG_SYSTEM || "/etc/gitconfig"]),
    ...(GIT_CONFIG_GLOBAL ? [GIT_CONFIG_GLOBAL] : usual),
  ];
}

export function usersIgnoreFile(usersSettings: readonly Setting[]): string {
  const usual = `${process.env.XDG_CONFIG_HOME || `${homedir()}/.config`}/git/ignore`;
  return settingPath(valuesOf(usersSettings, "core.excludesfile").findLast((path) => /^~?\//.test(path)) ?? usual, "/");
}

/** For what a box gets to see: a link or an include could lead to any file of the user's. `path` is a real one. */
export function readOneConfig(path: string): Setting[] {
  return realPath(path) === path ? parseConfig(readPlainFile(path, MAX_BYTES) ?? "") : [];
}

/** All that git could come to read: it follows every include, whatever its condition. */
export function readConfigs(paths: readonly string[]): { settings: Setting[]; included: string[] } {
  const files = new Set(paths);
  const settings: Setting[] = [];
  let room = MAX_BYTES;
  for (const file of files) {
    const text = readPlainFile(file, Math.max(room, 0)) ?? "";
    room -= text.length;
    for (const [key, value] of parseConfig(text)) {
      settings.push([key, value]);
      const includes = /^include(if\..*)?\.path$/s.test(key) && files.size < MAX_FILES;
      if (includes) files.add(settingPath(value, posix.dirname(file)));
    }
  }
  return { settings, included: [...files].slice(paths.length) };
}

export function valuesOf(settings: readonly Setting[], wanted: string): string[] {
  return settings.flatMap(([key, value]) => (key === wanted && value ? [value] : []));
}
