// Finds and reads the agent's TOML files: the user's, which may say anything, and the project's, which may say little.
import { existsSync, lstatSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { parse, TomlError } from "smol-toml";
import { defaultStateFolder } from "../../agent/plan.ts";
import { oneOf } from "../../policy/read/spelling.ts";
import { errorMessage, invalid, unless } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { printable, quoted } from "../../support/text.ts";
import type { AgentFlags } from "./flags.ts";
import { hintOn, readSettingsFile, Settings } from "./settings.ts";

const PROJECT_FILE = ".codewhale/config.toml";
/** None of these can send the key elsewhere, loosen the sandbox or start a program. */
const PROJECT_KEYS = ["instructions", "reasoning_effort", "disallowed_tools", "max_turns"];
const USER_KEYS = [
  ...PROJECT_KEYS,
  ...["provider", "providers", "model", "default_text_model", "base_url", "api_key", "api_key_env", "retry"],
  ...[
    "sandbox_mode",
    "approval_policy",
    "allow_shell",
    "mcp_config_path",
    "tools",
    "profiles",
    "workspace",
    "projects",
  ],
];
const MAX_KEYS_TOLD = 8;

export type Warn = (message: string) => void;

export function stateFolder(): string {
  return process.env.CODEWHALE_HOME ? resolve(process.env.CODEWHALE_HOME) : defaultStateFolder();
}

/** Where a file of that name is looked for, if none is given. */
export function usualFile(name: string): string | undefined {
  const folders = process.env.CODEWHALE_HOME ? [stateFolder()] : [stateFolder(), `${homedir()}/.codewhale`];
  return folders.map((folder) => `${folder}/${name}`).find(existsSync);
}

export function withHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, () => homedir());
}

function readToml(path: string): Settings {
  const text = readSettingsFile(path);
  try {
    return new Settings(path, parse(text));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of its message quotes the file.
    const [problem = ""] = error.message.replace("Invalid TOML document: ", "").split("\n");
    const hint =
      hintOn(text.split("\n")[error.line - 1] ?? "") || (problem === "invalid value" ? " Put text in quotes." : "");
    throw invalid(`${quoted(path)} is not valid TOML, at line ${error.line}: ${printable(problem)}.${hint}`);
  }
}

export function readUserConfig(flags: AgentFlags, workspace: string, warn: Warn): Settings {
  const path = flags.config ?? usualFile("config.toml");
  let config = path === undefined ? new Settings(`${stateFolder()}/config.toml`) : readToml(path);
  // CodeWhale has many settings that mean nothing here, so only what looks like a slip is told.
  for (const [key, likely] of config.strays(USER_KEYS)) {
    if (likely) warn(`${config.place(key)} is ignored. Did you mean ${quoted(likely)}?`);
  }
  if (flags.profile !== undefined) {
    const profiles = config.table("profiles");
    const profile = profiles?.table(flags.profile);
    const others = profiles?.keys.length ? `Use ${oneOf(profiles.keys)}.` : "Add it, or leave --profile out.";
    if (!profile) throw invalid(`${quoted(config.file)} has no [profiles.${printable(flags.profile)}]. ${others}`);
    config = config.with(profile);
  }
  if (flags["no-project-config"]) return config;
  const projects = config.table("projects");
  const own = projects?.keys.find((folder) => realPath(withHome(folder)) === workspace);
  return config.with(config.table("workspace")).with(own === undefined ? undefined : projects?.table(own));
}

/** Whoever wrote the repository wrote this, and so may a box. Only PROJECT_KEYS are to be read of it. */
export function readProjectConfig(workspace: string, user: Settings, warn: Warn): Settings | undefined {
  const path = `${workspace}/${PROJECT_FILE}`;
  const stats = unless(["ENOENT", "ENOTDIR", "EACCES", "ELOOP"], () => lstatSync(path));
  if (!stats || realPath(path) === realPath(user.file)) return undefined;
  try {
    // A FIFO would never end.
    if (!stats.isFile() || realPath(path) !== path) throw invalid(`${quoted(path)} is not a plain file.`);
    const project = readToml(path);
    const ignored = project.strays(PROJECT_KEYS).map(([key]) => quoted(key));
    if (ignored.length > 0) {
      warn(
        `A project cannot set ${ignored.slice(0, MAX_KEYS_TOLD).join(", ")}, so ${PROJECT_FILE} is ignored in that.`,
      );
    }
    return project;
  } catch (error) {
    throw invalid(`${errorMessage(error)} Mend it, or pass --no-project-config.`);
  }
}
