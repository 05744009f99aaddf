import { ignore } from "../support/async.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { loadHeadless } from "./bundles/load.ts";
import { type Command, columns } from "./command.ts";
import { flush, OWN_FAILURE, printVersion, reportFailure, standard } from "./report.ts";

const COMMANDS = new Map<string, () => Promise<{ default: Command }>>([
  ["claude", () => import("./commands/claude.ts")],
  ["codex", () => import("./commands/codex.ts")],
  ["launch", () => import("./commands/launch.ts")],
  ["agent", async () => ({ default: (await loadHeadless()).command })],
  ["init", () => import("./commands/init.ts")],
  ["trust", () => import("./commands/trust.ts")],
  ["watch", () => import("./commands/watch.ts")],
  ["run", () => import("./commands/run.ts")],
  ["create", () => import("./commands/create.ts")],
  ["start", () => import("./commands/start.ts")],
  ["exec", () => import("./commands/exec.ts")],
  ["attach", () => import("./commands/attach.ts")],
  ["logs", () => import("./commands/logs.ts")],
  ["cp", () => import("./commands/cp.ts")],
  ["diff", () => import("./commands/diff.ts")],
  ["apply", () => import("./commands/apply.ts")],
  ["snapshot", () => import("./commands/snapshot.ts")],
  ["fork", () => import("./commands/fork.ts")],
  ["policy", () => import("./commands/policy.ts")],
  ["allow", () => import("./commands/allow.ts")],
  ["forward", () => import("./commands/forward.ts")],
  ["ssh-config", () => import("./commands/ssh-config.ts")],
  ["ssh-proxy", () => import("./commands/ssh-proxy.ts")],
  ["ls", () => import("./commands/ls.ts")],
  ["inspect", () => import("./commands/inspect.ts")],
  ["stats", () => import("./commands/stats.ts")],
  ["wait", () => import("./commands/wait.ts")],
  ["pause", () => import("./commands/pause.ts")],
  ["resume", () => import("./commands/resume.ts")],
  ["stop", () => import("./commands/stop.ts")],
  ["kill", () => import("./commands/kill.ts")],
  ["restart", () => import("./commands/restart.ts")],
  ["rm", () => import("./commands/rm.ts")],
  ["pull", () => import("./commands/pull.ts")],
  ["push", () => import("./commands/push.ts")],
  ["images", () => import("./commands/images.ts")],
  ["tag", () => import("./commands/tag.ts")],
  ["rmi", () => import("./commands/rmi.ts")],
  ["prune", () => import("./commands/prune.ts")],
  ["volume", () => import("./commands/volume.ts")],
  ["mcp", () => import("./commands/mcp.ts")],
  ["e2b", () => import("./commands/e2b.ts")],
  ["serve", () => import("./commands/serve.ts")],
  ["supervisor", () => import("./commands/supervisor.ts")],
  ["pool", () => import("./commands/pool.ts")],
  ["cluster-keys", () => import("./commands/cluster-keys.ts")],
  ["login", () => import("./commands/login.ts")],
  ["logout", () => import("./commands/logout.ts")],
  ["whoami", () => import("./commands/whoami.ts")],
  ["workbench", () => import("./commands/workbench.ts")],
  ["workspace", () => import("./commands/workspace.ts")],
  ["host", () => import("./commands/host.ts")],
  ["repo", () => import("./commands/repo.ts")],
  ["worktree", () => import("./commands/worktree.ts")],
  ["term", () => import("./commands/term.ts")],
  ["extend", () => import("./commands/extend.ts")],
  ["share", () => import("./commands/share.ts")],
  ["org", () => import("./commands/org.ts")],
  ["member", () => import("./commands/member.ts")],
  ["token", () => import("./commands/token.ts")],
  ["secret", () => import("./commands/secret.ts")],
  ["audit", () => import("./commands/audit.ts")],
  ["vm", () => import("./commands/vm.ts")],
  ["doctor", () => import("./commands/doctor.ts")],
]);
const ALIASES = new Map([
  ["ps", "ls"],
  ["unpause", "resume"],
]);

async function load(name: string): Promise<Command> {
  const loader = COMMANDS.get(ALIASES.get(name) ?? name);
  if (loader) return (await loader()).default;
  if ((await import("./agents/profile.ts")).hasOwnProfile(name))
    return (await import("./agents/command.ts")).agentCommand(name, name);
  throw invalid(`There is no command ${quoted(name)}. The commands are ${[...COMMANDS.keys()].join(", ")}.`);
}

async function overview(): Promise<string> {
  const rows = await Promise.all(
    [...COMMANDS.keys()].map(async (name): Promise<[string, string]> => [name, (await load(name)).summary]),
  );
  return (
    "Holdfast runs commands in isolated boxes that outlive whoever is watching them.\n\n" +
    `Usage: holdfast COMMAND [FLAGS] …\n\n${columns(rows)}\n` +
    "`holdfast COMMAND --help` lists a command's flags. To begin, in a repository: holdfast claude, or holdfast run -it --here\n"
  );
}

async function dispatch([name = "help", ...args]: string[]): Promise<number> {
  if (["help", "--help", "-h"].includes(name)) {
    standard("stdout").write(args[0] ? (await load(args[0])).help(args[0]) : await overview());
    return 0;
  }
  if (["version", "--version", "-V"].includes(name)) {
    printVersion();
    return 0;
  }
  return (await load(name)).run(name, args);
}

/** Runs one command line, and ends the process with its status. */
export async function main(args: string[]): Promise<never> {
  try {
    const status = await dispatch(args);
    await flush();
    process.exit(status);
  } catch (error) {
    reportFailure(error);
    await flush().catch(ignore);
    process.exit(OWN_FAILURE);
  }
}
