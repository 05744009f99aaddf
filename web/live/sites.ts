// Hosts, workspaces and sandboxes, as the one kind of thing that they are to terminals and repositories.
import type { PlaceView, WorktreeView } from "../../src/api/operations/all.ts";
import { LOCAL_HOST } from "../../src/api/operations/hosts.ts";
import { type Query, useQuery } from "../api/query.ts";
import type { Place } from "../shell/context.ts";
import { Store } from "../support/store.ts";
import { baseName } from "../support/text.ts";
import type { IconName } from "../ui/kit.ts";

// The gateway tells of changes to hosts, but not to boxes.
export const BOX_POLL_MS = 4000;

export interface Site extends PlaceView {
  status: string;
  problem: string | null;
}

type Named = Pick<PlaceView, "kind" | "name">;

/** By their repository's id, as the sidebar last listed them. */
export const knownWorktrees = new Store<ReadonlyMap<string, WorktreeView[]>>(new Map());

export function placeOf({ kind, name }: Named): Place {
  return kind === "host" ? { host: name } : { sandbox: name };
}

export function isAt(site: Named, { place }: { place: Named }): boolean {
  return site.kind === place.kind && site.name === place.name;
}

export function isUp({ status }: Site): boolean {
  return status === "connected" || status === "running";
}

export function iconOf({ kind, name }: Named): IconName {
  if (kind === "host") return name === LOCAL_HOST ? "laptop" : "host";
  return kind === "workspace" ? "workspace" : "box";
}

function sitesIn(kind: Site["kind"], query: Query<{ items: Omit<Site, "kind">[] }>): Query<Site[]> {
  return {
    ...query,
    data: query.data?.items.map(({ id, name, status, problem }) => ({ kind, id, name, status, problem })),
  };
}

export function useSites(): Record<Site["kind"], Query<Site[]>> {
  return {
    host: sitesIn("host", useQuery("hosts.list", {})),
    workspace: sitesIn("workspace", useQuery("workspaces.list", {}, { pollMs: BOX_POLL_MS })),
    sandbox: sitesIn("sandbox", useQuery("sandboxes.list", {}, { pollMs: BOX_POLL_MS })),
  };
}

export function branchOf({ branch, path }: WorktreeView): string {
  return branch ?? `${baseName(path)} (detached)`;
}
