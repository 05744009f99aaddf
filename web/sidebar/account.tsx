// The sidebar's head and foot: which org this is, and who is in it.
import { useQuery } from "../api/query.ts";
import { switchOrg } from "../api/session.ts";
import { mayNotify } from "../shell/attention.ts";
import { commandItem, themeItems } from "../shell/commands.tsx";
import { useWorkbench } from "../shell/context.ts";
import { useStore } from "../support/store.ts";
import { Icon, IconButton, isItem, type MenuItems, openMenu, toastError } from "../ui/kit.ts";
import { orgOpenings } from "./menus.tsx";

export function OrgSwitcher() {
  const { me } = useWorkbench();
  const orgs = useQuery("orgs.list", me.platform_admin ? {} : null);
  function open(button: Element) {
    if (orgs.error) toastError(orgs.error);
    const others = orgs.data?.items.map(({ name }) => ({
      label: name,
      checked: name === me.org,
      run: () => switchOrg(name),
    }));
    openMenu(button, [...orgOpenings(), "-", ...(others ?? [])]);
  }
  return (
    <header className="sidebar-head">
      <button
        type="button"
        className="sidebar-button"
        aria-haspopup="menu"
        aria-label={`Org ${me.org}`}
        onPointerEnter={orgs.refetch}
        onClick={({ currentTarget }) => open(currentTarget)}
      >
        <Icon name="anchor" className="logo" />
        <strong>Holdfast</strong>
        <span className="truncate muted">{me.org}</span>
        <Icon name="chevron-down" className="muted" />
      </button>
      <IconButton icon="sidebar" label="Hide the sidebar" onClick={commandItem("sidebar").run} />
    </header>
  );
}

export function Account() {
  const { me } = useWorkbench();
  const notify = useStore(mayNotify) === "default" && commandItem("notify");
  const items = (): MenuItems => [
    ...themeItems(),
    "-",
    notify,
    commandItem("screenReader"),
    commandItem("shortcuts"),
    "-",
    commandItem("signOut"),
  ];
  return (
    <footer className="sidebar-foot">
      <button
        type="button"
        className="sidebar-button"
        aria-haspopup="menu"
        aria-label={`Signed in as ${me.name}`}
        onClick={({ currentTarget }) => openMenu(currentTarget, items())}
      >
        <span className="avatar">{me.name[0]}</span>
        <span className="truncate">{me.name}</span>
        <span className="detail">{me.role}</span>
      </button>
      {[notify, ...orgOpenings()].filter(isItem).map(({ icon = "info", label, run }) => (
        <IconButton key={label} icon={icon} label={label} onClick={() => run()} />
      ))}
    </footer>
  );
}
