// Turns a launch into the options of a run.
import { dirname } from "node:path";
import { EFFORTS, isBoxed, SANDBOXES, workspaceAt } from "../../agent/plan.ts";
import { findSession, lastRunOf } from "../../agent/sessions/catalog.ts";
import type { OwnFiles } from "../../agent/workplace/guards.ts";
import type { AgentOptions } from "../../api/agent.ts";
import { changeableSources } from "../../box/spec.ts";
import { oneOf } from "../../policy/read/spelling.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { environment } from "../box-flags.ts";
import { limitOptions } from "../limit-flags.ts";
import { commaSeparated, reachOptions } from "../network-flags.ts";
import { hiddenByTrust } from "../project/trust.ts";
import { parseMount } from "../values.ts";
import { readProjectConfig, readUserConfig, stateFolder, type Warn } from "./config.ts";
import { endpointOf } from "./endpoint.ts";
import { type AgentFlags, type Launch, wantsTools } from "./flags.ts";
import { findMcpFile, readMcpFile } from "./mcp-file.ts";
import { leadsInto, ownFiles, type Untrusted, usersInstructions, warnOfServersIn } from "./own-files.ts";
import { isOn, variable } from "./settings.ts";

const ALL_BUT_BASH = ["file", "search", "list", "mcp_*"];

export interface Configured {
  options: AgentOptions;
  /** A real path. */
  workspace: string;
  ownFiles: OwnFiles;
  untrusted: Untrusted;
}

function choice<const T extends string>(value: string | undefined, choices: readonly T[], what: string): T | undefined {
  if (value === undefined || choices.includes(value as T)) return value as T | undefined;
  throw invalid(`The ${what} must be ${oneOf(choices)}, and ${quoted(value)} is none of those.`);
}

/** Undefined if no flag says anything of a box. */
function boxOf(flags: AgentFlags): AgentOptions["box"] {
  const { image, driver, user, hide } = flags;
  const pull = choice(flags.pull, ["missing", "always", "never"], "value of --pull");
  const all = {
    image,
    pull,
    driver,
    accel: choice(flags.accel, ["kvm", "tcg"], "value of --accel"),
    user,
    hide,
    mounts: flags.volume.map(parseMount),
    limits: limitOptions(flags),
    ...reachOptions(flags),
  };
  const given = Object.entries(all).filter(([, value]) =>
    typeof value === "object" ? Object.keys(value).length > 0 : value !== undefined,
  );
  if (flags.box === undefined) return given.length > 0 ? Object.fromEntries(given) : undefined;
  if (given.length > 0)
    throw invalid(
      "A box that exists has its own image, mounts, limits and policy. Give those flags to `holdfast create`.",
    );
  return flags.box;
}

/** `boxed` are the folders that a box has. Started in one, `npx` or `python -m` would run the box's code on the host. */
function mcpServersIn(file: string, boxed: Untrusted, workspace: string, warn: Warn): AgentOptions["mcpServers"] {
  const beside = leadsInto(dirname(file), boxed) ? "/" : dirname(file);
  const servers = readMcpFile(file, boxed.length > 0 ? beside : workspace, warn);
  warnOfServersIn(boxed, servers, warn);
  return servers;
}

export async function configure(launch: Launch, warn: Warn): Promise<Configured> {
  const { flags, limits } = launch;
  const [workspace, state, hasTools] = [workspaceAt(flags.workspace), stateFolder(), wantsTools(launch)];
  const usesProject = !flags["no-project-config"];
  const config = readUserConfig(flags, workspace, warn);
  const project = usesProject ? readProjectConfig(workspace, config, warn) : undefined;
  const resume = launch.resume && (await findSession(state, launch.resume, workspace));

  const asked = flags.sandbox ?? flags["sandbox-mode"] ?? variable("SANDBOX_MODE") ?? config.text("sandbox_mode");
  const sandbox = choice(asked, SANDBOXES, "sandbox") ?? "workspace-write";
  const effort = flags["reasoning-effort"] ?? config.text("reasoning_effort") ?? project?.text("reasoning_effort");
  const endpoint = endpointOf(launch, config, resume ? await lastRunOf(state, resume) : undefined, warn);
  if (flags["allow-sandbox-elevation"] && isBoxed(sandbox)) {
    warn("--allow-sandbox-elevation does nothing: no call is ever made again outside the box.");
  }

  const mcpFile = hasTools ? findMcpFile(config, warn) : undefined;
  const untrusted = [workspace, ...changeableSources({ mounts: flags.volume.map(parseMount) })];
  const instructions = usersInstructions(config, workspace, untrusted);
  const names = (list: string[]) => commaSeparated(list).filter(Boolean);
  const options: AgentOptions = {
    endpoint: { ...endpoint, reasoningEffort: choice(effort, EFFORTS, "reasoning effort") },
    workspace: flags.workspace,
    sandbox: asked === undefined ? undefined : sandbox,
    box: boxOf(flags),
    workdir: flags.workdir,
    review: flags.review,
    patch: flags["patch-out"] !== undefined,
    allowHome: flags["allow-home"],
    env: environment(flags),
    mode: flags.auto ? "auto" : hasTools ? "restricted" : "no-tools",
    allowShell: isOn(variable("ALLOW_SHELL")) ?? config.flag("allow_shell"),
    allowedTools: flags["allowed-tools"].length > 0 ? names(flags["allowed-tools"]) : undefined,
    disallowedTools: names([
      ...flags["disallowed-tools"],
      ...[config, project].flatMap((settings) => settings?.list("disallowed_tools") ?? []),
      ...(variable("TOOL_SURFACE") === "shell-only" ? ALL_BUT_BASH : []),
    ]),
    mcpServers: mcpFile ? mcpServersIn(mcpFile, isBoxed(sandbox) ? untrusted : [], workspace, warn) : undefined,
    instructionFiles: [...instructions.inWorkspace, ...(project?.list("instructions") ?? [])],
    appendSystemPrompt: [...instructions.texts, ...flags["append-system-prompt"]].filter(Boolean).join("\n\n"),
    ...limits,
    maxTurns: limits.maxTurns ?? config.count("max_turns") ?? project?.count("max_turns"),
    resume,
    stateFolder: state,
  };
  const hidden = usesProject && isBoxed(sandbox) ? hiddenByTrust(workspace) : [];
  const { secret, fixed } = ownFiles([config.file, mcpFile], [...flags["env-file"], ...instructions.paths]);
  return { options, workspace, untrusted, ownFiles: { secret: [...secret, ...hidden], fixed } };
}
