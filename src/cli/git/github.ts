// --github: the token, and git's way to use it.
import { spawnSync } from "node:child_process";
import type { CreateOptions } from "../../api/types.ts";
import { combined } from "../../box/additions.ts";
import type { Setting } from "../../box/git/config.ts";
import { invalid } from "../../support/failures.ts";
import { findProgram } from "../../support/programs.ts";
import { HTTPS_PORT } from "../../support/urls.ts";
import { warn } from "../report.ts";
import { GITHUB, type Grant, parseGrant, providerFor, tokenVariables } from "./github-rules.ts";

// It may have to wait for the user to unlock a keyring.
const GH_TIMEOUT_MS = 60_000;

export interface GitHubUse {
  /** The box's own variables, which outrank this process's. */
  env: Readonly<Record<string, string>>;
  /** The folders that the box can put programs in. */
  untrusted: string[];
}

function authorityOf({ host, port }: Grant): string {
  return port === HTTPS_PORT ? host : `${host}:${port}`;
}

function findToken(grant: Grant, { env, untrusted }: GitHubUse): string | undefined {
  const given = [env, process.env]
    .flatMap((source) => tokenVariables(grant.host).map((name) => source[name]))
    .find(Boolean);
  const gh = given ? undefined : findProgram("gh", untrusted);
  if (!gh) return given;
  const options = {
    cwd: "/",
    encoding: "utf8",
    timeout: GH_TIMEOUT_MS,
    stdio: ["ignore", "pipe", "ignore"] as ["ignore", "pipe", "ignore"],
  } as const;
  const { status, stdout } = spawnSync(gh, ["auth", "token", "--hostname", authorityOf(grant)], options);
  return (status === 0 && stdout.trim()) || undefined;
}

function gitSettings(grant: Grant, hasToken: boolean): Setting[] {
  const { host } = grant;
  const site = `https://${authorityOf(grant)}/`;
  const overSsh = [
    `git@${host}:`,
    `ssh://git@${host}/`,
    `ssh://git@${host}:22/`,
    `ssh://git@ssh.${host}:443/`,
    `git://${host}/`,
  ];
  const helper = `!f() { echo username=x-access-token; echo "password=$${tokenVariables(host)[0]}"; }; f`;
  const rewrites = overSsh.map((prefix): Setting => [`url.${site}.insteadOf`, prefix]);
  return hasToken ? [...rewrites, [`credential.${site}.helper`, helper]] : rewrites;
}

function forOneHost(grants: [Grant, ...Grant[]], use: GitHubUse): { options: CreateOptions; settings: Setting[] } {
  const [first] = grants;
  if (grants.some((grant) => authorityOf(grant) !== authorityOf(first))) {
    throw invalid(`--github takes repositories of ${GITHUB} and of one other server. For more, use --policy.`);
  }
  const token = findToken(first, use);
  const [variable, other] = tokenVariables(first.host);
  const wayOut = `Run \`gh auth login\`, or export ${other}.`;
  if (!token && grants.some(({ push }) => push)) throw invalid(`Pushing needs a token for ${first.host}. ${wayOut}`);
  if (!token) warn(`There is no token for ${first.host}, so only public repositories can be read. ${wayOut}`);
  // A secret's value is taken from `env`, and the box gets a placeholder instead.
  const options = { providers: [providerFor(grants, !!token)], env: token ? { [variable]: token } : {} };
  return { options, settings: gitSettings(first, !!token) };
}

export function githubAccess(texts: string[], use: GitHubUse): { options: CreateOptions; settings: Setting[] } {
  const grants = texts.map(parseGrant);
  const groups = [grants.filter(({ host }) => host === GITHUB), grants.filter(({ host }) => host !== GITHUB)];
  const parts = groups.flatMap(([first, ...rest]) => (first ? [forOneHost([first, ...rest], use)] : []));
  return {
    options: combined(...parts.map(({ options }) => options)),
    settings: parts.flatMap(({ settings }) => settings),
  };
}
