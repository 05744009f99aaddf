// What is shown while there are no tabs.
import { iconOf, useSites } from "../live/sites.ts";
import { addRepositoryItem, creationItem, siteOpenings } from "../sidebar/menus.tsx";
import { Icon, isItem, type MenuItems } from "../ui/kit.ts";
import { commandItem } from "./commands.tsx";

const MAX_SITES = 3;

export function Welcome() {
  const sites = Object.values(useSites()).flatMap(({ data }) => data ?? []);
  const terminals = sites.flatMap((site) => {
    const item = siteOpenings(site)
      .filter(isItem)
      .find(({ icon }) => icon === "terminal");
    return item ? [{ ...item, label: `New terminal on ${site.name}`, icon: iconOf(site), site }] : [];
  });
  const site = terminals[0]?.site;
  const addRepository = site && addRepositoryItem(site);
  const groups: MenuItems[] = [
    [
      ...terminals.slice(0, MAX_SITES),
      addRepository && { ...addRepository, label: `Add a repository on ${site.name}…` },
      creationItem("host"),
      creationItem("workspace"),
      creationItem("sandbox"),
    ],
    [commandItem("palette"), commandItem("shortcuts")],
  ];
  return (
    <div className="welcome">
      <div>
        <Icon name="anchor" className="logo" />
        <h1>Nothing is open</h1>
        <p className="muted">
          Terminals here keep running when you close the page, lose the link or restart the gateway.
        </p>
        {groups
          .map((items) => items.filter(isItem))
          .map((items) => (
            <div key={items[0]?.label ?? ""} className="welcome-group">
              {items.map(({ label, icon = "plus", detail, run }) => (
                <button key={label} type="button" onClick={() => run()}>
                  <Icon name={icon} />
                  <span className="grow truncate">{label}</span>
                  {detail && <kbd>{detail}</kbd>}
                </button>
              ))}
            </div>
          ))}
      </div>
    </div>
  );
}
