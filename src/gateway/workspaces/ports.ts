// A workspace's published ports, as the ingress finds them.
import { HoldfastError } from "../../api/errors.ts";
import type { Output } from "../../api/operations/all.ts";
import type { Role } from "../../api/operations/operation.ts";
import { isoTime } from "../../support/durations.ts";
import { errorCode } from "../../support/failures.ts";
import { isAtLeast } from "../access/roles.ts";
import { findCaller, hasExpired, hashOf } from "../access/tokens.ts";
import type { Gateway } from "../gateway.ts";
import type { Destination, Directory, Visitor } from "../ingress/ingress.ts";
import { isAllowedHostname, parsePreviewHostname, previewHostname } from "../ingress/names.ts";
import { loadOrg } from "../orgs/org.ts";
import { loadWorkspace, type Port, roleToUse, rootOf, type Workspace } from "./record.ts";

/** With what it was found by, to find it again. */
interface Found extends Destination {
  orgId: string;
  hostname: string;
  /** A dev server or a notebook is often as good as a shell, so its preview needs what a shell does. */
  role: Role;
  /** The watches' epoch, before it was found. */
  epoch: number;
  expiresAt?: number | null;
  visitorsOrgId?: string;
}

/** On the gateway's own scheme and port. */
export function originOf({ url }: Gateway, hostname: string): string {
  return Object.assign(new URL(url), { hostname }).origin;
}

export function portView(
  gateway: Gateway,
  { id }: Workspace,
  { port, addedBy, addedAt, hostname }: Port,
): Output<"ports.publish"> {
  const preview_url = originOf(gateway, previewHostname(id, port, gateway.config.previewDomain));
  return {
    port,
    added_by: addedBy,
    added_at: isoTime(addedAt),
    preview_url,
    hostname,
    public_url: hostname && originOf(gateway, hostname),
  };
}

export async function findDestination(gateway: Gateway, hostname: string): Promise<Destination | null> {
  const { database, config, tenants, watches } = gateway;
  const { epoch } = watches;
  const preview = parsePreviewHostname(hostname, config.previewDomain);
  const named = database
    .selectFrom("hostnames")
    .select(["workspace_id as workspaceId", "port"])
    .where("hostname", "=", hostname);
  const place = preview ?? (await named.executeTakeFirst());
  const workspace =
    place &&
    (await loadWorkspace(database, place.workspaceId).catch((error) =>
      errorCode(error) === "not_found" ? null : Promise.reject(error),
    ));
  const published =
    workspace?.wanted === "removed" ? undefined : workspace?.ports.find(({ port }) => port === place?.port);
  if (!workspace || !published) return null;
  const { id, orgId } = workspace;
  if (
    !preview &&
    !published.isAuto &&
    !isAllowedHostname(hostname, (await loadOrg(database, orgId)).settings.hostnames)
  )
    return null;
  const dial = async () =>
    tenants
      .of(orgId)
      .handle(await rootOf(database, workspace))
      .dial(published.port)
      .catch((error) => {
        if (errorCode(error) !== "not_running") throw error;
        // Its box's name would mean nothing to the member who is told this.
        const message = `This workspace is not running. Start it with \`holdfast workspace start ${workspace.name}\`.`;
        throw new HoldfastError("not_running", message, { cause: error });
      });
  // A workspace has no deadlines for traffic to put off.
  const found: Found = {
    id,
    orgId,
    hostname,
    epoch,
    role: roleToUse(workspace),
    port: published.port,
    isPublic: !preview,
    dial,
    onTraffic() {},
  };
  return found;
}

export function directoryOf(gateway: Gateway): Directory {
  const admit = async (
    credential: { token: string } | { tokenId: string },
    destination: Destination,
  ): Promise<Visitor | null> => {
    const [found, caller] = [destination as Found, await findCaller(gateway.database, credential)];
    if (!caller || hasExpired(caller) || (caller.org.id !== found.orgId && !caller.isPlatformAdmin)) return null;
    if (!isAtLeast(caller.role, found.role)) return null;
    [found.expiresAt, found.visitorsOrgId] = [caller.expiresAt, caller.org.id];
    return { tokenId: caller.tokenId };
  };
  return {
    admit,
    async spend(ticket) {
      if (!gateway.peers) return true;
      const spent = { hash: hashOf(ticket), request_hash: "", made_id: "", created_at: Date.now() };
      const spending = gateway.database.insertInto("idempotency").values(spent);
      return !!(await spending.onConflict((conflict) => conflict.doNothing()).executeTakeFirst())
        .numInsertedOrUpdatedRows;
    },
    watch(destination, visitor, end) {
      const { id, port, orgId, hostname, epoch, expiresAt = null, visitorsOrgId = orgId } = destination as Found;
      const check = async () => {
        const now = await findDestination(gateway, hostname);
        if (now?.id === id && now.port === port && (!visitor || (await admit(visitor, now)))) return;
        throw new HoldfastError("permission_denied", "The port is no longer open to this visitor.");
      };
      return gateway.watches.add({ orgIds: [orgId, visitorsOrgId], expiresAt, check, end }, epoch);
    },
  };
}
