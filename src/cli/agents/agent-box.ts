// The options of an agent's box.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { posix } from "node:path";
import type { CreateOptions, Mount } from "../../api/types.ts";
import { combined } from "../../box/additions.ts";
import { callerAccount } from "../../image/system/identity.ts";
import { isWithin } from "../../support/paths.ts";
import { randomId, slug } from "../../support/text.ts";
import { type BoxFlags, environment } from "../box-flags.ts";
import { currentFolder } from "../here.ts";
import { newBox } from "../new-box.ts";
import { agentAccess } from "./access.ts";
import { BOX_VARIABLE, INSTRUCTIONS_FILE, instructionsFor } from "./instructions.ts";
import type { Agent, Profile } from "./profile.ts";
import { inHome, launcherFor } from "./program.ts";
import { type Facts, filled } from "./template.ts";

const NAME_DIGITS = 6;

/** A mount of the user's own at the home's place, or above it, is what the user wants there. */
function homeMounts({ id, profile }: Agent, home: string, { mounts = [], user }: CreateOptions): Mount[] {
  if (mounts.some(({ target }) => isWithin(home, target))) return [];
  const shared = (profile.shared ?? []).filter((path) => existsSync(`${homedir()}/${path}`));
  const own: Mount[] = [
    // Its files belong to the user who first had it.
    { volume: `${id}-home${user === undefined ? "" : `-${slug(String(user))}`}`, target: home },
    ...shared.map((path): Mount => ({ source: `${homedir()}/${path}`, target: posix.resolve(home, path), mode: "ro" })),
  ];
  return own.filter(({ target }) => !mounts.some((mount) => isWithin(target, mount.target)));
}

function settingsOf(
  { env = {}, pass_env: passed = [], files = {} }: Profile,
  facts: Facts,
  home: string,
): CreateOptions {
  const fill = (texts: Record<string, string>) =>
    Object.fromEntries(Object.entries(texts).map(([key, text]) => [inHome(key, home), filled(text, facts)]));
  return {
    env: { ...fill(env), ...environment({ env: passed, "env-file": [] }) },
    inlineFiles: { [INSTRUCTIONS_FILE]: `${facts.instructions}\n`, ...fill(files) },
  };
}

export async function agentOptions(
  agent: Agent,
  flags: BoxFlags,
  words: string[],
): Promise<CreateOptions & { name: string }> {
  const { id, profile } = agent;
  const { options: given, repositories } = await newBox({ ...flags, here: true }, []);
  const launcher = launcherFor(profile, given);
  const access = await agentAccess(profile, { ...process.env, ...environment(flags) }, given);
  const facts = {
    instructions: instructionsFor(given, repositories),
    instructions_file: INSTRUCTIONS_FILE,
    folder: given.cwd ?? "",
    url: access.url,
  };
  const { home } = callerAccount();
  const name = flags.name ?? `${id}-${slug(posix.basename(currentFolder()))}-${randomId().slice(0, NAME_DIGITS)}`;
  const setup = profile.setup ? ["sh", "-c", `${profile.setup}\nexec "$@"`, id] : [];
  // Claude Code answers this at once if it stands alone, and takes 50 ms longer beside other flags.
  const args = words.join() === "--version" ? [] : (profile.args ?? []).map((word) => filled(word, facts));
  const options = combined(
    { env: { HOME: home, [BOX_VARIABLE]: name }, mounts: [...homeMounts(agent, home, given), ...launcher.mounts] },
    settingsOf(profile, facts, home),
    given,
    access.options,
  );
  // An image's own entrypoint would take the agent's words for its own.
  const entrypoint = given.entrypoint?.length ? given.entrypoint : [...setup, ...launcher.words, ...args];
  return { ...options, name, entrypoint, cmd: words };
}
