// A tree as ARIA has it: one stop for Tab, and arrows within. Its rows are siblings, each with its level.
import { type FocusEvent, type KeyboardEvent, type ReactNode, useRef, useState } from "react";
import type { Query } from "../api/query.ts";
import { draggable } from "../layout/dragging.tsx";
import type { Target } from "../layout/opening.ts";
import { link } from "../live/link.ts";
import { keptStore, useStore } from "../support/store.ts";
import {
  Icon,
  IconButton,
  type IconName,
  Menu,
  type MenuItem,
  type MenuItems,
  Message,
  openMenu,
  type Tone,
} from "../ui/kit.ts";

const MAX_REMEMBERED_FOLDS = 500;

const folds = keptStore<[string, boolean][]>("folds", []);

interface Fold {
  isOpen: boolean;
  toggle(): void;
}

/** Until a person opens or shuts the row, it is as `usually` says. */
export function useFold(key: string, usually = true): Fold {
  const isOpen = new Map(useStore(folds)).get(key) ?? usually;
  const toggle = () => folds.update((all) => [...new Map(all).set(key, !isOpen)].slice(-MAX_REMEMBERED_FOLDS));
  return { isOpen, toggle };
}

function rowsOf(tree: Element): HTMLElement[] {
  return [...tree.querySelectorAll<HTMLElement>("[role=treeitem]")];
}

function onTreeKeyDown(event: KeyboardEvent) {
  if (event.defaultPrevented) return;
  const [rows, row] = [rowsOf(event.currentTarget), event.target as HTMLElement];
  const [above, below] = [rows.slice(0, rows.indexOf(row)), rows.slice(rows.indexOf(row) + 1)];
  const next = {
    ArrowUp: above.at(-1),
    ArrowDown: below[0],
    ArrowLeft: above.findLast(({ ariaLevel }) => Number(ariaLevel) < Number(row.ariaLevel)),
    ArrowRight: row.ariaExpanded ? below[0] : undefined,
    Home: rows[0],
    End: rows.at(-1),
  }[event.key];
  if (!next) return;
  next.focus();
  event.preventDefault();
}

export function Tree({ label, children }: { label: string; children: ReactNode }) {
  const last = useRef<HTMLElement>(null);
  const [hasFocus, setHasFocus] = useState(false);
  function onFocus({ target, currentTarget }: FocusEvent<HTMLElement>) {
    setHasFocus(true);
    if (target !== currentTarget) last.current = target.closest("[role=treeitem]");
    else
      (last.current?.isConnected ? last.current : rowsOf(currentTarget)[0])?.focus({
        preventScroll: !target.matches(":focus-visible"),
      });
  }
  return (
    <div
      className="tree"
      role="tree"
      aria-label={label}
      tabIndex={hasFocus ? -1 : 0}
      onFocus={onFocus}
      onBlur={() => setHasFocus(false)}
      onKeyDown={onTreeKeyDown}
    >
      {children}
    </div>
  );
}

interface RowProps {
  level: number;
  label: string;
  icon?: IconName;
  hint?: string | undefined;
  fold?: Fold | undefined;
  isCurrent?: boolean;
  isFaint?: boolean;
  /** For a click or Enter, which otherwise fold it. With Alt, it is asked to open beside the focused pane. */
  open?: ((target: Target) => unknown) | undefined;
  /** For a drag to a pane. Default: `open`. */
  drop?: ((target: Target) => unknown) | undefined;
  /** Buttons for some of the menu's items. */
  quick?: (MenuItem | false | undefined)[];
  menu?: MenuItems;
  /** After the label. */
  children?: ReactNode;
}

export function Row({
  level,
  label,
  icon,
  hint,
  fold,
  isCurrent,
  isFaint,
  open,
  drop = open,
  quick = [],
  menu = [],
  children,
}: RowProps) {
  const activate = ({ altKey }: { altKey: boolean }) => (open ? open(altKey ? "row" : "tab") : fold?.toggle());
  const offered = quick.filter((item) => !!item);

  function onKeyDown(event: KeyboardEvent) {
    if (event.target !== event.currentTarget) return;
    if (event.key === "Enter" || event.key === " ") activate(event);
    else if (event.key === ".") openMenu(event.currentTarget, menu.length > 0 ? menu : offered);
    else if (fold && event.key === (fold.isOpen ? "ArrowLeft" : "ArrowRight")) fold.toggle();
    else return;
    event.preventDefault();
  }

  return (
    <div
      className="tree-row"
      role="treeitem"
      tabIndex={-1}
      title={hint}
      aria-label={label}
      aria-level={level}
      aria-expanded={fold?.isOpen}
      aria-selected={isCurrent}
      data-faint={isFaint}
      onClick={(event) => (event.target as Element).closest("button") || activate(event)}
      onKeyDown={onKeyDown}
      onContextMenu={(event) => {
        event.preventDefault();
        openMenu(event.button === 2 ? event : event.currentTarget, menu.length > 0 ? menu : offered);
      }}
      {...draggable(drop)}
    >
      {fold ? (
        <IconButton
          className="twisty"
          tabIndex={-1}
          icon={fold.isOpen ? "chevron-down" : "chevron-right"}
          label={fold.isOpen ? "Collapse" : "Expand"}
          onClick={fold.toggle}
        />
      ) : (
        <span className="twisty" />
      )}
      {icon && (
        <span className="glyph">
          <Icon name={icon} />
        </span>
      )}
      <span className="truncate">{label}</span>
      <span className="row-facts">{children}</span>
      <span className="row-actions">
        {offered.map(({ icon = "plus", label, run }) => (
          <IconButton key={label} tabIndex={-1} icon={icon} label={label} onClick={() => run()} />
        ))}
        <Menu tabIndex={-1} label={`Actions for ${label}`} items={menu} />
      </span>
    </div>
  );
}

interface NoteRowProps {
  level: number;
  text?: string | null | undefined;
  tone?: Tone;
  action?: Pick<MenuItem, "label" | "run"> | false;
}

/** Says why there is nothing under a row, or what is wrong there, and offers the way on. */
export function NoteRow({ level, text, tone = "neutral", action }: NoteRowProps) {
  if (!text && !action) return null;
  const run = () => (action ? action.run() : undefined);
  return (
    <div
      className="tree-row tree-note"
      role="treeitem"
      tabIndex={-1}
      aria-level={level}
      data-tone={tone}
      title={text ?? undefined}
      onClick={run}
      onKeyDown={(event) => {
        if (event.key !== "Enter") return;
        event.preventDefault();
        run();
      }}
    >
      {text && (
        <p>
          <Message text={text} />
        </p>
      )}
      {action && <span className="tree-link">{action.label}</span>}
    </div>
  );
}

/** While the link is lost every listing fails. The page says that once, and what was listed before stays. */
export function ErrorRow({ level, data, error, refetch }: Query<unknown> & { level: number }) {
  const isExplained = useStore(link.status) === "lost" && data !== undefined;
  if (!error || isExplained) return null;
  return <NoteRow level={level} tone="bad" text={error.message} action={{ label: "Try again", run: refetch }} />;
}
