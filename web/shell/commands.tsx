// What the page itself can do, and the keys for it. Every shortcut is Ctrl+Shift and one more key: a terminal can
// tell few of those from the same without Shift, and those that browsers keep for themselves are left out.
import { flushSync } from "react-dom";
import { signOut } from "../api/session.ts";
import { closePanes, closeTab } from "../layout/closing.tsx";
import { focused, focusNeighbour, focusPane, paneOfTab, tabAfter, toggleZoom } from "../layout/focus.ts";
import { openEmpty, openSibling, showTerminal } from "../layout/opening.ts";
import { editLayout, layout } from "../layout/stored.ts";
import { renamingTab } from "../layout/tab-bar.tsx";
import { moveTab, type Tab } from "../layout/tree.ts";
import { finding } from "../terminal/find-bar.tsx";
import { screenIn } from "../terminal/screens.ts";
import { copyText, type MenuItem, showDialog, toast, toastError } from "../ui/kit.ts";
import { askToNotify, callingTerminals } from "./attention.ts";
import { Palette } from "./palette.tsx";
import {
  clamp,
  FONT_PX,
  fontPx,
  forScreenReader,
  hasSidebar,
  isDrawerOpen,
  isNarrow,
  THEMES,
  theme,
} from "./preferences.ts";
import { type Shortcut, ShortcutsSheet } from "./shortcuts-sheet.tsx";

const IS_MAC = /Mac|iPhone|iPad/.test(navigator.userAgent);
const KEYS_BY_CODE = new Map(
  Object.entries({
    ArrowLeft: "←",
    ArrowRight: "→",
    ArrowUp: "↑",
    ArrowDown: "↓",
    BracketLeft: "[",
    BracketRight: "]",
    Comma: ",",
    Period: ".",
    Slash: "/",
    Enter: "Enter",
  }),
);

interface Command extends MenuItem {
  key?: string;
}

function withPane(work: (pane: string) => unknown): () => unknown {
  return () => {
    const { pane } = focused();
    return pane && work(pane.pane);
  };
}

function withTab(work: (tab: Tab) => unknown): () => unknown {
  return () => {
    const { tab } = focused();
    return tab && work(tab);
  };
}

function shiftTab(steps: number): () => unknown {
  return withTab((tab) => {
    const index = layout.get().tabs.indexOf(tab) + steps;
    return editLayout((tabs) => moveTab(tabs, tab.id, index));
  });
}

function sidebarSwitch() {
  return isNarrow.get() ? isDrawerOpen : hasSidebar;
}

function goToSidebar(): void {
  if (document.activeElement?.closest(".sidebar")) focusPane(focused().pane?.pane);
  else {
    flushSync(() => sidebarSwitch().set(true));
    document.querySelector<HTMLElement>("[role=tree]")?.focus();
  }
}

function goToCalling(): void {
  const [terminal] = callingTerminals();
  if (terminal) void showTerminal(terminal);
  else toast("No terminal needs attention.");
}

function copySelection(pane: string): void {
  const text = screenIn(pane)?.emulator.getSelection() || String(getSelection());
  if (text) void copyText(text);
}

function toggleScreenReader(): void {
  forScreenReader.update((isOn) => !isOn);
  toast(`Terminals are ${forScreenReader.get() ? "now" : "no longer"} read out by screen readers.`);
}

const COMMANDS = {
  palette: {
    label: "Go to or run…",
    icon: "search",
    key: "K",
    run: () => showDialog((close) => <Palette commands={paletteItems()} onClose={close} />),
  },
  newTerminal: { label: "New terminal here, in a tab", icon: "terminal", key: "Enter", run: () => openSibling("tab") },
  newTab: { label: "New tab", icon: "plus", run: () => openEmpty("tab") },
  splitRight: { label: "Split right", icon: "split-right", key: "D", run: () => openSibling("row") },
  splitDown: { label: "Split down", icon: "split-down", key: "S", run: () => openSibling("column") },
  zoom: { label: "Zoom the pane", icon: "zoom", key: "Z", run: withPane(toggleZoom) },
  closePane: { label: "Close pane", icon: "close", key: "X", run: withPane((pane) => closePanes([pane])) },
  find: { label: "Find in the terminal", icon: "search", key: "F", run: withPane((pane) => finding.set({ pane })) },
  copy: { label: "Copy the selection", icon: "copy", key: "C", run: withPane(copySelection) },
  calling: { label: "Go to what needs attention", icon: "bell", key: "G", run: goToCalling },
  leave: { label: "Go to the sidebar, or back", icon: "sidebar", key: "L", run: goToSidebar },
  left: { label: "Go to the pane on the left", icon: "arrow-left", key: "←", run: () => focusNeighbour("left") },
  right: { label: "Go to the pane on the right", icon: "arrow-right", key: "→", run: () => focusNeighbour("right") },
  up: { label: "Go to the pane above", icon: "arrow-up", key: "↑", run: () => focusNeighbour("up") },
  down: { label: "Go to the pane below", icon: "arrow-down", key: "↓", run: () => focusNeighbour("down") },
  previousTab: { label: "Previous tab", icon: "arrow-left", key: "[", run: () => focusPane(paneOfTab(tabAfter(-1))) },
  nextTab: { label: "Next tab", icon: "arrow-right", key: "]", run: () => focusPane(paneOfTab(tabAfter(1))) },
  tabLeft: { label: "Move the tab left", icon: "arrow-left", key: ",", run: shiftTab(-1) },
  tabRight: { label: "Move the tab right", icon: "arrow-right", key: ".", run: shiftTab(1) },
  renameTab: { label: "Rename the tab", icon: "edit", run: withTab(({ id }) => renamingTab.set(id)) },
  closeTab: { label: "Close tab", icon: "close", run: withTab(closeTab) },
  sidebar: {
    label: "Show or hide the sidebar",
    icon: "sidebar",
    key: "B",
    run: () => sidebarSwitch().update((isOn) => !isOn),
  },
  larger: { label: "Larger text in terminals", icon: "zoom", run: () => fontPx.update((px) => clamp(px + 1, FONT_PX)) },
  smaller: {
    label: "Smaller text in terminals",
    icon: "unzoom",
    run: () => fontPx.update((px) => clamp(px - 1, FONT_PX)),
  },
  screenReader: { label: "Screen reader mode, on or off", icon: "eye", run: toggleScreenReader },
  notify: { label: "Turn on notifications", icon: "bell", run: askToNotify },
  shortcuts: {
    label: "Keyboard shortcuts",
    icon: "keyboard",
    key: "/",
    run: () => showDialog((close) => <ShortcutsSheet shortcuts={shortcutItems()} onClose={close} />),
  },
  signOut: { label: "Sign out", icon: "sign-out", run: () => signOut().catch(toastError) },
} satisfies Record<string, Command>;

function shortcutText(key: string): string {
  return IS_MAC ? `⌃⇧${key}` : `Ctrl+Shift+${key}`;
}

function itemOf({ key, ...item }: Command): MenuItem {
  return { ...item, detail: key && shortcutText(key) };
}

export function commandItem(name: keyof typeof COMMANDS): MenuItem {
  return itemOf(COMMANDS[name]);
}

function paletteItems(): MenuItem[] {
  const others = Object.values<Command>(COMMANDS).filter((command) => command !== COMMANDS.palette);
  return [...others.map(itemOf), ...themeItems()];
}

function shortcutItems(): Shortcut[] {
  const keyed = Object.values<Command>(COMMANDS).filter(({ key }) => key);
  return [...keyed.map(itemOf), { label: "Paste (on a Mac, ⌘V)", detail: shortcutText("V") }];
}

export function themeItems(): MenuItem[] {
  return THEMES.map((name) => ({
    label: { system: "System theme", light: "Light theme", dark: "Dark theme" }[name],
    icon: ({ system: "laptop", light: "sun", dark: "moon" } as const)[name],
    checked: theme.get() === name,
    run: () => theme.set(name),
  }));
}

/** A letter is taken as it is printed on its key, unless the keyboard's letters are not Latin. */
function commandFor({ key, code, ctrlKey, shiftKey, altKey, metaKey, target }: KeyboardEvent): Command | undefined {
  const name = /^[a-z]$/i.test(key) ? key.toUpperCase() : (KEYS_BY_CODE.get(code) ?? code.replace(/^Key/, ""));
  const isMacHabit = IS_MAC && metaKey && !shiftKey && name === "K";
  if (!isMacHabit && (!ctrlKey || !shiftKey || altKey || metaKey)) return undefined;
  // In a field of text these select words, and redo.
  const isEditing =
    target instanceof HTMLElement && target.matches("input, textarea") && !target.closest(".xterm, .picker");
  if (isEditing && /^[←→Z]$/.test(name)) return undefined;
  return Object.values<Command>(COMMANDS).find((command) => command.key === name);
}

/** Returns what ends it. */
export function hearShortcuts(): () => void {
  function onKeyDown(event: KeyboardEvent) {
    const command = commandFor(event);
    if (!command) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat && !document.querySelector("dialog[open]")) command.run();
  }
  // It captures, so that no terminal sees them.
  addEventListener("keydown", onKeyDown, true);
  return () => removeEventListener("keydown", onKeyDown, true);
}
