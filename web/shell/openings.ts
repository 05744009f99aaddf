// Everything that could be put in a pane, and everything that could be done to a place, as a picker's entries.
import type { RepositoryView } from "../../src/api/operations/all.ts";
import { useQuery } from "../api/query.ts";
import { newWorktreeItem } from "../dialogs/worktree.tsx";
import { openTerminal, showTerminal } from "../layout/opening.ts";
import { branchOf, isAt, isUp, knownWorktrees, placeOf, type Site, useSites } from "../live/sites.ts";
import { terminals, titleOf, whereIs } from "../live/terminals.ts";
import { creationItem, orgOpenings, siteChanges, siteOpenings, worktreeViews } from "../sidebar/menus.tsx";
import { useStore } from "../support/store.ts";
import { isItem, type MenuItems } from "../ui/kit.ts";
import { useWorkbench } from "./context.ts";
import type { Entry } from "./picker.tsx";

function entriesAt(where: string, items: MenuItems): Entry[] {
  return items.filter(isItem).map((item) => ({ ...item, where }));
}

/** Only the repositories that can be reached. */
function useEverywhere(): { sites: Site[]; repositories: RepositoryView[] } {
  const { can } = useWorkbench();
  const sites = Object.values(useSites()).flatMap(({ data }) => data ?? []);
  const all = useQuery("repositories.list", can("repositories.list") ? {} : null).data?.items ?? [];
  return {
    sites,
    repositories: all.filter((repository) => sites.some((site) => isUp(site) && isAt(site, repository))),
  };
}

export function useRunning(): Entry[] {
  return [...useStore(terminals).values()].map((terminal) => ({
    label: titleOf(terminal),
    icon: "terminal",
    where: whereIs(terminal),
    terminal,
    run: () => showTerminal(terminal),
  }));
}

/** New terminals come first. */
export function useOpenings(): Entry[] {
  const { sites, repositories } = useEverywhere();
  const known = useStore(knownWorktrees);
  const ofWorktrees = repositories.flatMap(({ id, name, place }) =>
    (known.get(id) ?? []).flatMap((worktree) => {
      const run = () => openTerminal({ ...placeOf(place), worktree: worktree.path });
      const items: MenuItems = [
        { label: "New terminal", icon: "terminal", run },
        ...worktreeViews(placeOf(place), worktree.path),
      ];
      return entriesAt(`${place.name} · ${name} · ${branchOf(worktree)}`, worktree.is_missing ? [] : items);
    }),
  );
  const all = [
    ...sites.flatMap((site) => entriesAt(site.name, siteOpenings(site))),
    ...ofWorktrees,
    ...entriesAt("", orgOpenings()),
  ];
  return all.sort((a, b) => Number(b.icon === "terminal") - Number(a.icon === "terminal"));
}

export function useChanges(): Entry[] {
  const { sites, repositories } = useEverywhere();
  return [
    ...repositories.flatMap((one) => entriesAt(`${one.place.name} · ${one.name}`, [newWorktreeItem(one)])),
    ...entriesAt("", [creationItem("host"), creationItem("workspace"), creationItem("sandbox")]),
    ...sites.flatMap((site) => entriesAt(site.name, siteChanges(site))),
  ];
}
