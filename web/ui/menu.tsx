import { type KeyboardEvent, useLayoutEffect, useRef } from "react";
import { Store, useStore } from "../support/store.ts";
import { IconButton, type IconButtonProps } from "./button.tsx";
import { Icon, type IconName } from "./icons.tsx";

const MARGIN_PX = 6;

export interface MenuItem {
  label: string;
  icon?: IconName;
  /** Such as its shortcut. */
  detail?: string | undefined;
  danger?: boolean;
  checked?: boolean;
  run(): unknown;
}

/** "-" is a line between groups. What is false is left out, as are lines that then divide nothing. */
export type MenuItems = (MenuItem | "-" | false | undefined)[];

interface Opened {
  at: { x: number; y: number };
  items: (MenuItem | "-")[];
}

const opened = new Store<Opened | null>(null);

/** Opens under an element, or at a pointer. */
export function openMenu(anchor: Element | { clientX: number; clientY: number }, given: MenuItems): void {
  const box = anchor instanceof Element && anchor.getBoundingClientRect();
  const at =
    "clientX" in anchor ? { x: anchor.clientX, y: anchor.clientY } : box ? { x: box.left, y: box.bottom + 4 } : null;
  const present = given.filter((item) => !!item);
  const items = present.filter(
    (item, index) => item !== "-" || ((present[index + 1] ?? "-") !== "-" && present.slice(0, index).some(isItem)),
  );
  if (at && items.length > 0) opened.set({ at, items });
}

export function isItem(item: MenuItems[number]): item is MenuItem {
  return typeof item === "object";
}

type MenuProps = Omit<IconButtonProps, "icon"> & { icon?: IconName; items: MenuItems };

export function Menu({ icon = "more", items, ...rest }: MenuProps) {
  if (!items.some(isItem)) return null;
  return (
    <IconButton icon={icon} aria-haspopup="menu" onClick={(event) => openMenu(event.currentTarget, items)} {...rest} />
  );
}

function OpenMenu({ at, items }: Opened) {
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const [menu, before] = [ref.current, document.activeElement];
    if (!menu) return;
    menu.showPopover();
    menu.style.left = `${Math.max(MARGIN_PX, Math.min(at.x, innerWidth - menu.offsetWidth - MARGIN_PX))}px`;
    menu.style.top = `${Math.max(MARGIN_PX, Math.min(at.y, innerHeight - menu.offsetHeight - MARGIN_PX))}px`;
    menu.querySelector("button")?.focus();
    const dismiss = ({ target }: PointerEvent) => menu.contains(target as Node) || opened.set(null);
    addEventListener("pointerdown", dismiss, true);
    return () => {
      removeEventListener("pointerdown", dismiss, true);
      if (before instanceof HTMLElement && menu.contains(document.activeElement)) before.focus();
    };
  }, [at]);

  function onKeyDown(event: KeyboardEvent<HTMLElement>) {
    const buttons = [...event.currentTarget.querySelectorAll("button")];
    const index = buttons.indexOf(event.target as HTMLButtonElement);
    const next = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: -1 }[event.key];
    if (next !== undefined) buttons.at(next % buttons.length)?.focus();
    else if (event.key === "Escape" || event.key === "Tab") opened.set(null);
    else return;
    event.preventDefault();
  }

  // A popover that dismissed itself would do so as the right button, which opened it, was let go.
  return (
    <div ref={ref} className="menu" role="menu" popover="manual" onKeyDown={onKeyDown}>
      {items.map((item, index) => {
        const key = `${index}`;
        if (item === "-") return <hr key={key} />;
        const role =
          item.checked === undefined ? { role: "menuitem" } : { role: "menuitemradio", "aria-checked": item.checked };
        return (
          <button
            key={key}
            type="button"
            data-danger={item.danger}
            onPointerMove={({ currentTarget }) => currentTarget.focus()}
            onClick={() => {
              opened.set(null);
              item.run();
            }}
            {...role}
          >
            {item.icon ? <Icon name={item.icon} /> : <span className="icon" />}
            <span className="truncate">{item.label}</span>
            {item.detail && (
              <span aria-hidden="true">
                <kbd>{item.detail}</kbd>
              </span>
            )}
            {item.checked && <Icon name="check" />}
          </button>
        );
      })}
    </div>
  );
}

export function Menus() {
  const menu = useStore(opened);
  return menu && <OpenMenu {...menu} />;
}
