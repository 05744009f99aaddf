// What an org adds to the charters of its boxes. It is read afresh for each, so that a change is one write.
import { connect, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { loadPolicy } from "../../box/network/sources.ts";
import type { BoxRecord } from "../../box/store.ts";
import type { Charter } from "../../egress/charter.ts";
import type { Fence } from "../../policy/fence.ts";
import { ANY_PROGRAM, type Entry, plainEndpoint } from "../../policy/model.ts";
import { parsePlace } from "../../policy/read/place.ts";
import { WEB_PORTS } from "../../support/urls.ts";
import type { Gateway } from "../gateway.ts";
import { placeholderOf, secretsOf } from "../secrets/secrets.ts";
import { loadWorkspace } from "../workspaces/record.ts";
import { loadOrg, type Org } from "./org.ts";

export function fenceOf({ settings }: Org): Fence {
  const own = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses.map(({ address }) => address));
  return { open: settings.open_ranges, own };
}

function dialApi(path: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket: Socket = connect({ path, allowHalfOpen: true }, () => resolve(socket)).on("error", reject);
  });
}

async function forWorkspace(gateway: Gateway, charter: Charter, workspaceId: string): Promise<Charter> {
  const workspace = await loadWorkspace(gateway.database, workspaceId);
  const bound = (await secretsOf(gateway, workspace)).filter(({ hosts }) => hosts.length > 0);
  const secrets = bound.map(({ name, value, hosts }) => {
    const places = hosts.map((text) => parsePlace(text, "A secret's host"));
    return {
      names: [name],
      placeholder: placeholderOf(workspace, name),
      value: value.trim(),
      places: places.map(({ host, port }) => ({ host, ports: port === null ? null : [port], path: null })),
    };
  });
  // As for any box: with no policy to say what is allowed, a secret would be of no use without its hosts.
  const endpoints = secrets.flatMap(({ places }) =>
    places.map(({ host, ports }) => plainEndpoint(host, ports ?? [...WEB_PORTS])),
  );
  const allowed: Entry[] =
    workspace.policy || endpoints.length === 0 ? [] : [{ key: "allow", endpoints, programs: [ANY_PROGRAM] }];
  return { ...charter, entries: [...charter.entries, ...allowed], secrets, gateway: () => dialApi(gateway.apiSocket) };
}

export async function amendCharter(gateway: Gateway, charter: Charter, { scope, name }: BoxRecord): Promise<Charter> {
  const org = await loadOrg(gateway.database, scope);
  const { ceiling } = org.settings;
  const held = { ...charter, fence: fenceOf(org), ceiling: ceiling && loadPolicy(ceiling).policy.entries };
  const workspaceId = (await gateway.store.rowNamed(scope, name))?.workspace_id;
  return workspaceId ? forWorkspace(gateway, held, workspaceId) : held;
}
