// What `init` can tell of a project from its files. It runs none of them.
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { checkoutAt } from "../../box/git/checkout.ts";
import { readConfigs, valuesOf } from "../../box/git/config.ts";
import { unless } from "../../support/failures.ts";
import { readPlainFile } from "../../support/files.ts";
import type { CACHES } from "./model.ts";

const MAX_FILE_BYTES = 1024 * 1024;
const MAX_SUGGESTIONS = 20;

const MARKS: Record<keyof typeof CACHES, RegExp> = {
  npm: /^package\.json$/,
  pip: /^(pyproject\.toml|requirements.*\.txt|setup\.py|Pipfile)$/,
  cargo: /^Cargo\.toml$/,
};
const DEV_SERVERS: [command: RegExp, port: number][] = [
  [/\b(next|nuxt|nuxi|remix) dev\b|\breact-scripts start\b/, 3000],
  [/\bastro dev\b/, 4321],
  [/\bng serve\b/, 4200],
  [/\bvite( dev| serve| --|$)/m, 5173],
  [/\bwebpack(-dev-server| serve)\b/, 8080],
];
const SECRET_HOSTS: Record<string, string> = {
  ANTHROPIC_API_KEY: "api.anthropic.com",
  OPENAI_API_KEY: "api.openai.com",
  GITHUB_TOKEN: "api.github.com",
  STRIPE_SECRET_KEY: "api.stripe.com",
};
const ENV_FILE = /^\.env(\..+)?$/;
const ENV_SAMPLE = /\.(example|sample|template|dist|defaults)$/;

export interface Survey {
  tools: (keyof typeof CACHES)[];
  /** What the project's own files name. */
  image: string | undefined;
  repository: string | undefined;
  /** Those that cargo on this machine has fetched from. */
  cargoHosts: string[];
  ports: number[];
  secrets: [name: string, host: string | undefined][];
  privateFiles: string[];
}

function namesIn(folder: string): string[] {
  return unless(["ENOENT", "ENOTDIR", "EACCES"], () => readdirSync(folder).sort()) ?? [];
}

function textOf(path: string): string {
  return readPlainFile(path, MAX_FILE_BYTES) ?? "";
}

function distinct<T>(items: T[]): T[] {
  return [...new Set(items)].slice(0, MAX_SUGGESTIONS);
}

/** Cargo names each registry's folder for its index's host, and keeps the address of its downloads there. */
function cargoHosts(): string[] {
  const indexes = `${process.env.CARGO_HOME || `${homedir()}/.cargo`}/registry/index`;
  const hostsOf = (name: string) => {
    const downloads = /"dl"\s*:\s*"https:\/\/([\w.:-]+)/.exec(textOf(`${indexes}/${name}/config.json`))?.[1];
    return downloads ? [name.replace(/-[\da-f]{16}$/, ""), downloads] : [];
  };
  return distinct(namesIn(indexes).flatMap(hostsOf));
}

function portsOf(folder: string): number[] {
  const scripts = /"scripts"\s*:\s*\{((?:"(?:[^"\\]|\\.)*"|[^"}])*)/.exec(textOf(`${folder}/package.json`))?.[1] ?? "";
  const commands = [...scripts.matchAll(/"(?:dev|start|serve)"\s*:\s*"((?:[^"\\]|\\.)*)"/g)].map(
    ([, command = ""]) => command,
  );
  const portOf = (command: string) =>
    Number(/(?:--port[ =]|PORT=| -p )(\d{4,5})\b/.exec(command)?.[1]) ||
    DEV_SERVERS.find(([sign]) => sign.test(command))?.[1];
  const ports = [...commands.map(portOf), existsSync(`${folder}/manage.py`) ? 8000 : undefined];
  return distinct(ports.filter((port): port is number => port !== undefined && port >= 1024 && port < 65536));
}

function imageOf(folder: string): string | undefined {
  const container = textOf(`${folder}/.devcontainer/devcontainer.json`) || textOf(`${folder}/.devcontainer.json`);
  return (/^[ \t]*"image"\s*:\s*"([\w./:@-]+)"/m.exec(container) ??
    /^FROM\s+([\w./:@-]+)(?!\S)/im.exec(textOf(`${folder}/Dockerfile`)))?.[1];
}

function repositoryOf(folder: string): string | undefined {
  const { settings } = readConfigs([`${checkoutAt(folder).commonFolder}/config`]);
  return /github\.com[:/]([\w-]+\/[\w.-]+?)(\.git)?\/?$/.exec(valuesOf(settings, "remote.origin.url")[0] ?? "")?.[1];
}

export function surveyProject(folder: string): Survey {
  const names = namesIn(folder);
  // A project often keeps each of its parts one folder down.
  const parts = names
    .filter((name) => !/^\.|^node_modules$/.test(name))
    .flatMap((name) => namesIn(`${folder}/${name}`));
  const tools = (Object.keys(MARKS) as Survey["tools"]).filter((tool) =>
    [...names, ...parts].some((name) => MARKS[tool].test(name)),
  );
  const envFiles = names.filter((name) => ENV_FILE.test(name) && textOf(`${folder}/${name}`) !== "");
  const variables = envFiles.flatMap(
    (name) =>
      textOf(`${folder}/${name}`).match(
        /(?<=^[ \t]{0,32}(export )?)[A-Z][A-Z\d_]{0,60}(_KEY|TOKEN|SECRET)(?=\s*=)/gm,
      ) ?? [],
  );
  return {
    tools,
    image: imageOf(folder),
    repository: repositoryOf(folder),
    cargoHosts: tools.includes("cargo") ? cargoHosts() : [],
    ports: portsOf(folder),
    secrets: distinct(variables).map((name) => [name, SECRET_HOSTS[name]]),
    privateFiles: distinct(envFiles.filter((name) => !ENV_SAMPLE.test(name) && /^[\w.-]+$/.test(name))),
  };
}
