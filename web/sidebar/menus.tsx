// What can be done with a place or a worktree, by whoever is signed in. The sidebar and the palette both offer these.
import { LOCAL_HOST } from "../../src/api/operations/hosts.ts";
import { mutate } from "../api/query.ts";
import { can } from "../api/session.ts";
import { AddHostDialog } from "../dialogs/add-host.tsx";
import { HostDialog, removeHost } from "../dialogs/host.tsx";
import { AddRepositoryDialog } from "../dialogs/repository.tsx";
import { openTerminal, openView, type Target } from "../layout/opening.ts";
import { isUp, placeOf, type Site } from "../live/sites.ts";
import type { Place, View } from "../shell/context.ts";
import { type IconName, type MenuItem, type MenuItems, showDialog, toastError } from "../ui/kit.ts";
import { NewSandbox, NewWorkspace } from "../views/create.tsx";

function viewItem(label: string, icon: IconName, view: Record<string, string | undefined>, target?: Target): MenuItem {
  const given = Object.entries(view).filter(([, value]) => value !== undefined);
  return { label, icon, run: () => openView(Object.fromEntries(given) as View, target) };
}

export function siteOpenings(site: Site): MenuItems {
  const [{ kind, name }, place] = [site, placeOf(site)];
  const isHost = kind === "host";
  return [
    isUp(site) &&
      can("terminals.create") && { label: "New terminal", icon: "terminal", run: () => openTerminal(place) },
    !isHost && viewItem("Overview", "info", { kind, [kind]: name }),
    can("files.list") && viewItem("Files", "folder", { kind: "files", ...place }),
    !isHost && viewItem("Network", "shield", { kind: "network", sandbox: name }),
    isHost && can("hosts.ports") && viewItem("Ports", "plug", { kind: "ports", host: name }),
  ];
}

function showHost(name: string): void {
  showDialog((close) => <HostDialog name={name} onClose={close} />);
}

export function addRepositoryItem(site: Site): MenuItem | false {
  const run = () => showDialog((close) => <AddRepositoryDialog site={site} onClose={close} />);
  return isUp(site) && can("repositories.create") && { label: "Add a repository…", icon: "repository", run };
}

/** What would bring up a place that is not, if anything. */
export function reviveItem({ kind, name, status }: Site): MenuItem | false {
  const item = (label: string, icon: IconName, work: () => Promise<unknown>) =>
    can("sandboxes.start") && { label, icon, run: () => work().catch(toastError) };
  if (status === "untrusted" || status === "refused")
    return { label: "Check its key…", icon: "key", run: () => showHost(name) };
  if (status === "disconnected") return item("Retry now", "refresh", () => mutate("hosts.connect", { host: name }));
  if (status === "paused")
    return item("Resume", "play", () => mutate("sandboxes.pause", { sandbox: name, paused: false }, "workspaces"));
  if (status !== "stopped" && status !== "created") return false;
  if (kind === "workspace") return item("Start", "play", () => mutate("workspaces.start", { workspace: name }));
  return item("Start", "play", () => mutate("sandboxes.start", { sandbox: name, detach: true }));
}

export function siteChanges(site: Site): MenuItems {
  const isRemote = site.kind === "host" && site.name !== LOCAL_HOST;
  return [
    addRepositoryItem(site),
    reviveItem(site),
    site.kind === "host" && { label: "Connection…", icon: "settings", run: () => showHost(site.name) },
    "-",
    isRemote &&
      can("hosts.remove") && { label: "Remove host…", icon: "trash", danger: true, run: () => removeHost(site.name) },
  ];
}

export function worktreeViews(place: Place, worktree: string, target?: Target): MenuItems {
  return [
    can("worktrees.diff") && viewItem("Changes", "diff", { kind: "diff", ...place, worktree }, target),
    can("files.list") && viewItem("Files", "folder", { kind: "files", ...place, path: worktree }, target),
  ];
}

export function creationItem(kind: Site["kind"]): MenuItem | false {
  const creator = {
    host: { operation: "hosts.create" as const, Dialog: AddHostDialog },
    workspace: { operation: "workspaces.create" as const, Dialog: NewWorkspace },
    sandbox: { operation: "sandboxes.create" as const, Dialog: NewSandbox },
  }[kind];
  if (!can(creator.operation)) return false;
  const run = () => showDialog((close) => <creator.Dialog onClose={close} />);
  return { label: kind === "host" ? "Add a host…" : `New ${kind}…`, icon: kind === "sandbox" ? "box" : kind, run };
}

export function orgOpenings(): MenuItems {
  return [
    viewItem("Members", "members", { kind: "members" }),
    viewItem("Tokens", "key", { kind: "tokens" }),
    can("secrets.list") && viewItem("Secrets", "lock", { kind: "secrets" }),
  ];
}
