// The names of images: Docker's for those in a registry, and skopeo's for those in files.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

interface Spellings {
  /** The same for every way to write the name, such as "docker.io/library/alpine:latest". */
  text: string;
  /** As Docker shows it, such as "alpine:latest". It parses to the same name. */
  short: string;
}

export interface RegistryName extends Spellings {
  kind: "registry";
  /** A host, with its port if it was given one, such as "docker.io" or "[::1]:5000". */
  registry: string;
  repository: string;
  /** Null only beside a digest. Where there are both, the digest decides. */
  tag: string | null;
  digest: string | null;
}

export interface LocalName extends Spellings {
  kind: "oci" | "oci-archive" | "docker-archive" | "rootfs";
  /** Absolute. */
  path: string;
  /** Which of the images in it. Always null for "rootfs". */
  selector: string | null;
}

export type ImageName = RegistryName | LocalName;

export const DOCKER_HUB = "docker.io";

const HUB_ALIASES = ["index.docker.io", "registry-1.docker.io"];
const OFFICIAL = "library/";
// The first two are Docker's limits, and the last is two of Linux's longest paths.
const MAX_REPOSITORY_CHARACTERS = 255;
const MAX_TAG_CHARACTERS = 128;
const MAX_NAME_CHARACTERS = 8192;

const LOCAL = /^(oci|oci-archive|docker-archive|rootfs):(.*)$/s;
const HOST = /^((?!-)[a-z\d-]{1,63}(?<!-)(?:\.(?!-)[a-z\d-]{1,63}(?<!-))*|\[[a-f\d:]+\])(?::(\d{1,5}))?$/;
const COMPONENT = /^[a-z\d]+(?:(?:[._]|__|-+)[a-z\d]+)*$/;
const TAG = /^\w[\w.-]*$/;

export function isDigest(value: unknown): value is string {
  return typeof value === "string" && /^sha256:[a-f\d]{64}$/.test(value);
}

export function parseImageName(given: string): ImageName {
  const text = given.trim();
  if (text === "") throw invalid('An image\'s name is empty. Give one such as "alpine:latest".');
  if (text.length > MAX_NAME_CHARACTERS) throw wrong(text, `it is longer than ${MAX_NAME_CHARACTERS} characters`);
  if (/\p{Cc}/u.test(text)) throw wrong(text, "it holds a control character");
  const [, kind, rest = ""] = LOCAL.exec(text) ?? [];
  return kind ? localName(kind as LocalName["kind"], rest) : registryName(text.replace(/^docker:\/\//, ""));
}

/** Whether it names files. Unlike parsing it, this does not look at them. */
export function isLocalName(text: string): boolean {
  return LOCAL.test(text.trim());
}

/** Null if the text is not a name in a registry. */
export function asRegistryName(text: string): RegistryName | null {
  try {
    const name = parseImageName(text);
    return name.kind === "registry" ? name : null;
  } catch {
    return null;
  }
}

/** A registry as `RegistryName` has it, or null if the text is not a host with an optional port. */
export function canonicalRegistry(text: string): string | null {
  const [, host, port] = HOST.exec(text.toLowerCase()) ?? [];
  if (host === undefined || Number(port) === 0 || !URL.canParse(`https://${text}`)) return null;
  if (port !== undefined) return `${host}:${Number(port)}`;
  return HUB_ALIASES.includes(host) ? DOCKER_HUB : host;
}

function wrong(text: string, problem: string): Error {
  // What comes before the "@" of a URL is a password.
  const shown = text.replace(/^(\w+:\/\/)?[^/@:]*:[^/]*@(?=[^/@]*\/)/, "$1…@");
  return invalid(`${quoted(shown)} is not the name of an image: ${problem}.`);
}

function localName(kind: LocalName["kind"], rest: string): LocalName {
  const end = kind === "rootfs" ? rest.length : endOfPath(rest);
  if (end === 0) throw wrong(`${kind}:${rest}`, `it has no path. Write ${kind}:PATH`);
  const path = resolve(rest.slice(0, end));
  const selector = rest.slice(end + 1) || null;
  // A name is trimmed when it is read, so a space at its end would lead to another path.
  const closing = path === path.trimEnd() ? "" : kind === "rootfs" ? "/" : ":";
  const text = `${kind}:${path}${selector === null ? closing : `:${selector}`}`;
  return { kind, path, selector, text, short: text };
}

/** Both a path and what follows it may hold colons, so the longest path that is there wins. */
function endOfPath(text: string): number {
  const ends = [...text.matchAll(/:|$/g)].map(({ index }) => index);
  return ends.findLast((end) => existsSync(text.slice(0, end))) ?? ends[0] ?? 0;
}

function isHost(component: string): boolean {
  return /[.:]|^localhost$/i.test(component);
}

function registryName(text: string): RegistryName {
  if (/^\w+:\/\//.test(text)) throw wrong(text, 'it is a URL. Leave out the scheme, as in "ghcr.io/owner/image:tag"');
  if (/^(\.{0,2}|~)\/|^\.{1,2}$/.test(text)) {
    throw wrong(text, "it is a path. Put oci:, oci-archive:, docker-archive: or rootfs: before it");
  }
  if (/\s/.test(text)) throw wrong(text, "it has a space in it");
  if (/^(sha256:)?[a-f\d]{64}$/.test(text)) throw wrong(text, "it is only a digest. Write NAME@sha256:DIGEST");

  const [, named = "", digest = null] = /^([^@]*)(?:@(.*))?$/.exec(text) ?? [];
  if (digest !== null && !isDigest(digest)) {
    throw wrong(text, 'what follows "@" must be "sha256:" and 64 lower-case hex digits');
  }
  const colon = named.indexOf(":", named.lastIndexOf("/") + 1);
  const tag = colon >= 0 ? named.slice(colon + 1) : digest ? null : "latest";
  if (tag !== null && !(TAG.test(tag) && tag.length <= MAX_TAG_CHARACTERS)) {
    const rule = `1 to ${MAX_TAG_CHARACTERS} letters, digits, "_", "." and "-", and starts with neither of the last two`;
    throw wrong(text, `a tag is ${rule}`);
  }

  const components = (colon >= 0 ? named.slice(0, colon) : named).split("/");
  const host = components.length > 1 && isHost(components[0] ?? "") ? components.shift() : undefined;
  const registry = canonicalRegistry(host ?? DOCKER_HUB);
  if (registry === null) throw wrong(text, "its registry must be HOST or HOST:PORT, with an IPv6 address in brackets");
  const path = checkedRepository(text, components);
  const repository = registry === DOCKER_HUB && components.length === 1 ? OFFICIAL + path : path;
  if (repository.length > MAX_REPOSITORY_CHARACTERS) {
    throw wrong(text, `its repository is longer than ${MAX_REPOSITORY_CHARACTERS} characters`);
  }

  const version = `${tag === null ? "" : `:${tag}`}${digest === null ? "" : `@${digest}`}`;
  const whole = `${registry}/${repository}${version}`;
  const short = registry === DOCKER_HUB ? (familiar(repository, version) ?? whole) : whole;
  return { kind: "registry", registry, repository, tag, digest, text: whole, short };
}

function checkedRepository(text: string, components: string[]): string {
  const path = components.join("/");
  if (components.every((component) => COMPONENT.test(component))) return path;
  if (components.every((component) => COMPONENT.test(component.toLowerCase()))) {
    throw wrong(text, `its repository must be in lower case. Write ${quoted(path.toLowerCase())}`);
  }
  throw wrong(text, 'a repository is lower-case letters and digits, joined by "/", ".", "_" or "-"');
}

/** A name on Docker Hub without what goes without saying. Null if that would be read as another name. */
function familiar(repository: string, version: string): string | null {
  const [first = "", ...rest] = repository.split("/");
  const short = (`${first}/` === OFFICIAL && rest.length === 1 ? rest[0] : repository) + version;
  return isHost(first) || LOCAL.test(short) || isDigest(short) ? null : short;
}
