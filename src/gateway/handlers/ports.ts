import { HoldfastError } from "../../api/errors.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { requireMember } from "../access/tokens.ts";
import type { Call, Handlers, Under } from "../call.ts";
import {
  autoHostname,
  checkHostname,
  isAllowedHostname,
  parsePreviewHostname,
  previewHostname,
} from "../ingress/names.ts";
import { originOf, portView } from "../workspaces/ports.ts";
import { changeWorkspace, type Port, type Workspace } from "../workspaces/record.ts";
import { workspaceNamed } from "./workspaces.ts";

const MAX_PORTS = 20;
const AUTO = "auto";

function hostnameFor(
  { gateway: { config, url }, org, caller }: Call,
  { id, name }: Workspace,
  port: number,
  wanted: string,
): string {
  // Its visitors could take out of the org what the ceiling keeps in.
  if (org.settings.ceiling) requireMember(caller, "Under the org's ceiling, opening a port to anyone");
  if (wanted === AUTO) {
    // With the workspace's id, so that a later one of the same name does not get its visitors.
    if (config.ingressAddress) return autoHostname({ org: id, workspace: name, port, address: config.ingressAddress });
    throw new HoldfastError(
      "unsupported",
      "The gateway does not know its own address. Have it started with --ingress-address IP.",
    );
  }
  const hostname = checkHostname(wanted);
  if (hostname === url.hostname || parsePreviewHostname(hostname, config.previewDomain)) {
    throw invalid(`${quoted(hostname)} is one of the gateway's own names. Choose another.`);
  }
  if (isAllowedHostname(hostname, org.settings.hostnames)) return hostname;
  throw new HoldfastError(
    "permission_denied",
    `${quoted(hostname)} is not among the org's hostnames. Use "auto", or ask a platform admin to add it.`,
  );
}

function requirePort({ name, ports }: Workspace, port: number): void {
  if (ports.some((each) => each.port === port)) return;
  throw new HoldfastError(
    "not_found",
    `Workspace ${quoted(name)} has not published port ${port}. ` +
      `\`holdfast workspace port ls ${name}\` lists those it has.`,
  );
}

export const PORTS: Handlers<Under<"ports">> = {
  async "ports.publish"(call, { workspace: name, port, hostname: wanted }) {
    const workspace = await workspaceNamed(call, name, "use");
    const hostname = wanted === undefined ? null : hostnameFor(call, workspace, port, wanted);
    const published: Port = { port, addedBy: call.actor, addedAt: Date.now(), hostname, isAuto: wanted === AUTO };
    Object.assign(call.detail, { port, hostname });
    const { ports } = await call.change((queries) =>
      changeWorkspace(queries, workspace.id, async ({ ports }) => {
        if (ports.some((each) => each.port === port && each.hostname === hostname)) return {};
        const others = ports.filter((each) => each.port !== port);
        if (others.length >= MAX_PORTS)
          throw new HoldfastError("limit_exceeded", `A workspace publishes at most ${MAX_PORTS} ports. Withdraw one.`);
        await queries
          .deleteFrom("hostnames")
          .where("workspace_id", "=", workspace.id)
          .where("port", "=", port)
          .execute();
        const claim = (name: string) =>
          queries
            .insertInto("hostnames")
            .values({ hostname: name, workspace_id: workspace.id, port })
            .onConflict((conflict) => conflict.doNothing())
            .executeTakeFirst();
        if (hostname && !(await claim(hostname)).numInsertedOrUpdatedRows) {
          throw new HoldfastError(
            "already_exists",
            `${quoted(hostname)} leads to another port already. Withdraw that, or choose another.`,
          );
        }
        return { ports: [...others, published].sort((a, b) => a.port - b.port), updatedAt: Date.now() };
      }),
    );
    await call.gateway.watches.recheck(call.org.id);
    return portView(call.gateway, workspace, ports.find((each) => each.port === port) ?? published);
  },

  async "ports.withdraw"(call, { workspace: name, port }) {
    const { id } = await workspaceNamed(call, name, "use");
    call.detail.port = port;
    await call.change((queries) =>
      changeWorkspace(queries, id, async (workspace) => {
        requirePort(workspace, port);
        await queries.deleteFrom("hostnames").where("workspace_id", "=", id).where("port", "=", port).execute();
        return { ports: workspace.ports.filter((each) => each.port !== port), updatedAt: Date.now() };
      }),
    );
    await call.gateway.watches.recheck(call.org.id);
    return {};
  },

  async "ports.open"(call, { workspace: name, port }) {
    const { gateway, caller } = call;
    const workspace = await workspaceNamed(call, name, "use");
    requirePort(workspace, port);
    call.detail.port = port;
    const hostname = previewHostname(workspace.id, port, gateway.config.previewDomain);
    return { url: originOf(gateway, hostname) + gateway.ingress.ticket(hostname, { tokenId: caller.tokenId }) };
  },
};
