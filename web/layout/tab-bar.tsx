import "./tabs.css";
import { type DragEvent, type KeyboardEvent, useEffect, useRef } from "react";
import { terminals } from "../live/terminals.ts";
import { isNarrow } from "../shell/preferences.ts";
import { Store, useStore } from "../support/store.ts";
import { ActivityMark } from "../terminal/activity.tsx";
import { Icon, IconButton, Input, type MenuItems, openMenu } from "../ui/kit.ts";
import { closeTab } from "./closing.tsx";
import { dragged } from "./dragging.tsx";
import { focusPane, paneOfTab, showPane, tabAfter, takeKeyboard, useFocused } from "./focus.ts";
import { labelOfPane, labelOfTab, terminalsIn } from "./labels.ts";
import { openEmpty, starts } from "./opening.ts";
import { editLayout, layout } from "./stored.ts";
import { moveTab, panesIn, renameTab, type Tab } from "./tree.ts";

const DRAGGED_TAB = "application/x-holdfast-tab";
const MAX_TITLE_LENGTH = 128;

export const renamingTab = new Store<string | undefined>(undefined);

function TitleInput({ tab }: { tab: Tab }) {
  function finish(title: string | null) {
    if (renamingTab.get() !== tab.id) return;
    renamingTab.set(undefined);
    if (title !== tab.title) void editLayout((tabs) => renameTab(tabs, tab.id, title));
  }
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.select(), []);
  return (
    <Input
      ref={input}
      aria-label="The tab's name"
      defaultValue={tab.title ?? ""}
      placeholder={labelOfTab({ ...tab, title: null }).title}
      maxLength={MAX_TITLE_LENGTH}
      onBlur={({ target }) => finish(target.value.trim() || null)}
      onKeyDown={(event) => {
        if (event.key === "Escape") finish(tab.title);
        else if (event.key !== "Enter") return;
        event.preventDefault();
        takeKeyboard();
      }}
    />
  );
}

function TabButton({ tab, index, isActive }: { tab: Tab; index: number; isActive: boolean }) {
  const ref = useRef<HTMLDivElement>(null);
  const [{ icon, title, detail }, isRenaming] = [labelOfTab(tab), useStore(renamingTab) === tab.id];
  const moveHere = (id: string, to: number) => editLayout((tabs) => moveTab(tabs, id, to));
  const items: MenuItems = [
    { label: "Rename", icon: "edit", run: () => renamingTab.set(tab.id) },
    index > 0 && { label: "Move left", icon: "arrow-left", run: () => moveHere(tab.id, index - 1) },
    tab !== layout.get().tabs.at(-1) && {
      label: "Move right",
      icon: "arrow-right",
      run: () => moveHere(tab.id, index + 1),
    },
    "-",
    { label: "Close tab", icon: "close", run: () => closeTab(tab) },
  ];

  useEffect(() => {
    if (isActive) ref.current?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [isActive]);

  function onKeyDown(event: KeyboardEvent) {
    if (event.target !== event.currentTarget) return;
    const { tabs } = layout.get();
    const next = { ArrowLeft: tabAfter(-1), ArrowRight: tabAfter(1), Home: tabs[0], End: tabs.at(-1) }[event.key];
    if (next) {
      showPane(paneOfTab(next) ?? "");
      document.getElementById(`tab-${next.id}`)?.focus();
    } else if (event.key === "Enter" || event.key === " ") focusPane(paneOfTab(tab));
    else if (event.key === "F2") renamingTab.set(tab.id);
    else if (event.key === "Delete") void closeTab(tab);
    else return;
    event.preventDefault();
  }

  function onDragOver(event: DragEvent) {
    if (event.dataTransfer.types.includes(DRAGGED_TAB)) event.preventDefault();
    // So that what is dragged can be dropped among this tab's panes.
    else if (dragged.get()) showPane(paneOfTab(tab) ?? "");
  }

  return (
    <div
      ref={ref}
      id={`tab-${tab.id}`}
      className="tab"
      role="tab"
      aria-selected={isActive}
      tabIndex={isActive ? 0 : -1}
      data-tab={tab.id}
      draggable={!isRenaming}
      onClick={() => isRenaming || focusPane(paneOfTab(tab))}
      onDoubleClick={() => renamingTab.set(tab.id)}
      onAuxClick={({ button }) => button === 1 && closeTab(tab)}
      onContextMenu={(event) => {
        event.preventDefault();
        openMenu(event.currentTarget, items);
      }}
      onKeyDown={onKeyDown}
      onDragStart={({ dataTransfer }) => dataTransfer.setData(DRAGGED_TAB, tab.id)}
      onDragOver={onDragOver}
      onDrop={({ dataTransfer }) => moveHere(dataTransfer.getData(DRAGGED_TAB), index)}
    >
      <span className="glyph">
        <ActivityMark of={terminalsIn(panesIn(tab.root))} />
        <Icon name={icon} />
      </span>
      {isRenaming ? (
        <TitleInput tab={tab} />
      ) : (
        <span className="truncate">
          {title} {detail && <span className="detail">{detail}</span>}
        </span>
      )}
      <IconButton
        icon="close"
        label="Close tab"
        tabIndex={-1}
        aria-hidden="true"
        onClick={(event) => {
          event.stopPropagation();
          void closeTab(tab);
        }}
      />
    </div>
  );
}

export function TabBar() {
  const active = useFocused().tab;
  const { tabs } = useStore(layout);
  useStore(terminals);
  useStore(starts);
  return (
    <>
      <div
        className="tabs"
        role="tablist"
        aria-label="Tabs"
        onWheel={({ currentTarget, deltaY }) => currentTarget.scrollBy(deltaY, 0)}
      >
        {tabs.map((tab, index) => (
          <TabButton key={tab.id} tab={tab} index={index} isActive={tab === active} />
        ))}
      </div>
      <IconButton icon="plus" label="New tab" onClick={() => openEmpty("tab")} />
    </>
  );
}

/** A narrow screen shows one pane at a time, and this leads to the others. */
export function PaneSwitcher() {
  const { tab, pane: shown } = useFocused();
  const panes = tab ? panesIn(tab.root) : [];
  useStore(terminals);
  if (!useStore(isNarrow) || panes.length < 2) return null;
  return (
    <nav className="pane-switcher" aria-label="Panes">
      {panes.map((pane) => (
        <button key={pane.pane} type="button" aria-current={pane === shown} onClick={() => showPane(pane.pane)}>
          <ActivityMark of={terminalsIn([pane])} />
          <span className="truncate">{labelOfPane(pane).title}</span>
        </button>
      ))}
    </nav>
  );
}
