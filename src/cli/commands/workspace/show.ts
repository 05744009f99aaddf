import type { WorkspaceView } from "../../../api/operations/all.ts";
import { formatSize } from "../../../support/sizes.ts";
import { gatewayCommand, JSON_FLAG, listCommand } from "../../gateway/commands.ts";
import { printJson, warn } from "../../report.ts";
import { age, printFacts } from "../../table.ts";
import { findWorkspace } from "./flags.ts";

export function describeSetup(setup: WorkspaceView["setup"]): string {
  if (!setup) return "-";
  const { state, message, time, runs } = setup;
  return `${state}${message ? ` (${message})` : ""}, ${age(time)}; ${runs} ${runs === 1 ? "run" : "runs"}`;
}

function factsOf(workspace: WorkspaceView): [string, string][] {
  const { status, problem, driver, root_driver, home, token_role, token_id, rebuilt_at } = workspace;
  const size = (bytes: number | null) => (bytes === null ? "no limit" : formatSize(bytes));
  const listed = (texts: string[]) => texts.join(", ") || "-";
  const place = home.kind === "volume" ? `volume ${home.volume} in pool ${home.pool}` : (home.folder ?? "on the host");
  return Object.entries({
    name: workspace.name,
    id: workspace.id,
    status: problem ? `${status}: ${problem}` : status,
    user: workspace.user,
    image: workspace.root_image ?? "-",
    "image to rebuild from": workspace.image,
    driver: !root_driver || root_driver === driver ? driver : `${root_driver}, and ${driver} from its next start`,
    cpus: String(workspace.cpus ?? "no limit"),
    memory: size(workspace.memory),
    "root size": size(workspace.root_size),
    home: `${home.path} (${place}, ${size(workspace.home_size)})`,
    variables: listed(Object.keys(workspace.env)),
    labels: listed(Object.entries(workspace.labels).map((pair) => pair.join("="))),
    secrets: listed(workspace.secrets),
    policy: workspace.policy ? "set (--json shows it)" : "-",
    allowed: listed(workspace.allow),
    token: `${token_id}, with the role ${token_role}`,
    setup: describeSetup(workspace.setup),
    ports: listed(workspace.ports.map(({ port }) => String(port))),
    created: `${workspace.created_at} by ${workspace.created_by}`,
    updated: workspace.updated_at,
    rebuilt: rebuilt_at ?? "never",
  });
}

export const ls = listCommand("workspaces.list", "List workspaces", {
  NAME: ({ name }) => name,
  STATUS: ({ status }) => status,
  IMAGE: ({ root_image, image }) => root_image ?? image,
  USER: ({ user }) => user,
  SETUP: ({ setup }) => setup?.state ?? "-",
  CREATED: ({ created_at, created_by }) => `${age(created_at)} by ${created_by}`,
});

export const show = gatewayCommand({
  summary: "Describe a workspace",
  usage: "[NAME]",
  flags: JSON_FLAG,
  operands: [0, 1],
  async run(client, { flags, operands: [name] }) {
    const workspace = await findWorkspace(client, name);
    if (flags.json) return printJson(workspace);
    printFacts(factsOf(workspace));
    return workspace.warnings.forEach(warn);
  },
});
