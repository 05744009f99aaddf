// Every command, by topic. Each is loaded only when it is wanted.
import { loadHeadless } from "./bundles/load.ts";
import type { Command } from "./command.ts";

type Loader = () => Promise<{ default: Command }>;

export const TOPICS: Record<string, Record<string, Loader>> = {
  Agents: {
    claude: () => import("./commands/claude.ts"),
    codex: () => import("./commands/codex.ts"),
    launch: () => import("./commands/launch.ts"),
    agent: async () => ({ default: (await loadHeadless()).command }),
    init: () => import("./commands/init.ts"),
    trust: () => import("./commands/trust.ts"),
    mcp: () => import("./commands/mcp.ts"),
  },
  Boxes: {
    run: () => import("./commands/run.ts"),
    create: () => import("./commands/create.ts"),
    start: () => import("./commands/start.ts"),
    exec: () => import("./commands/exec.ts"),
    attach: () => import("./commands/attach.ts"),
    logs: () => import("./commands/logs.ts"),
    cp: () => import("./commands/cp.ts"),
    ls: () => import("./commands/ls.ts"),
    inspect: () => import("./commands/inspect.ts"),
    stats: () => import("./commands/stats.ts"),
    wait: () => import("./commands/wait.ts"),
    pause: () => import("./commands/pause.ts"),
    resume: () => import("./commands/resume.ts"),
    stop: () => import("./commands/stop.ts"),
    kill: () => import("./commands/kill.ts"),
    restart: () => import("./commands/restart.ts"),
    rm: () => import("./commands/rm.ts"),
  },
  Reviews: {
    diff: () => import("./commands/diff.ts"),
    apply: () => import("./commands/apply.ts"),
  },
  "The network": {
    watch: () => import("./commands/watch.ts"),
    allow: () => import("./commands/allow.ts"),
    policy: () => import("./commands/policy.ts"),
    forward: () => import("./commands/forward.ts"),
    "ssh-config": () => import("./commands/ssh-config.ts"),
    "ssh-proxy": () => import("./commands/ssh-proxy.ts"),
  },
  "Images and volumes": {
    pull: () => import("./commands/pull.ts"),
    push: () => import("./commands/push.ts"),
    images: () => import("./commands/images.ts"),
    tag: () => import("./commands/tag.ts"),
    rmi: () => import("./commands/rmi.ts"),
    prune: () => import("./commands/prune.ts"),
    snapshot: () => import("./commands/snapshot.ts"),
    fork: () => import("./commands/fork.ts"),
    volume: () => import("./commands/volume.ts"),
  },
  "Using a gateway": {
    login: () => import("./commands/login.ts"),
    logout: () => import("./commands/logout.ts"),
    whoami: () => import("./commands/whoami.ts"),
    workbench: () => import("./commands/workbench.ts"),
    workspace: () => import("./commands/workspace.ts"),
    extend: () => import("./commands/extend.ts"),
    share: () => import("./commands/share.ts"),
    e2b: () => import("./commands/e2b.ts"),
  },
  "Hosts and worktrees": {
    host: () => import("./commands/host.ts"),
    repo: () => import("./commands/repo.ts"),
    worktree: () => import("./commands/worktree.ts"),
    term: () => import("./commands/term.ts"),
  },
  "Running a gateway": {
    serve: () => import("./commands/serve.ts"),
    org: () => import("./commands/org.ts"),
    member: () => import("./commands/member.ts"),
    token: () => import("./commands/token.ts"),
    secret: () => import("./commands/secret.ts"),
    audit: () => import("./commands/audit.ts"),
    supervisor: () => import("./commands/supervisor.ts"),
    pool: () => import("./commands/pool.ts"),
    backup: () => import("./commands/backup.ts"),
    restore: () => import("./commands/restore.ts"),
    "cluster-keys": () => import("./commands/cluster-keys.ts"),
  },
  "This machine": {
    doctor: () => import("./commands/doctor.ts"),
    vm: () => import("./commands/vm.ts"),
    completion: () => import("./commands/completion.ts"),
  },
};

const LOADERS = new Map(Object.values(TOPICS).flatMap((topic) => Object.entries(topic)));

export const ALIASES = new Map([
  ["ps", "ls"],
  ["unpause", "resume"],
]);

export const COMMAND_NAMES = [...LOADERS.keys()];

export async function findCommand(name: string): Promise<Command | undefined> {
  return (await LOADERS.get(ALIASES.get(name) ?? name)?.())?.default;
}

export async function allCommands(): Promise<Record<string, Command>> {
  return Object.fromEntries(
    await Promise.all([...LOADERS].map(async ([name, load]) => [name, (await load()).default])),
  );
}
