// How this browser shows the page.
import { keptStore, Store } from "../support/store.ts";

export const THEMES = ["system", "light", "dark"] as const;
export const FONT_PX = { least: 9, usual: 13, most: 24 };
export const SIDEBAR_PX = { least: 200, usual: 272, most: 520 };

export const theme = keptStore<(typeof THEMES)[number]>("theme", "system");
export const fontPx = keptStore("font", FONT_PX.usual);
export const forScreenReader = keptStore("screen-reader", false);
export const sidebarPx = keptStore("sidebar-width", SIDEBAR_PX.usual);
export const hasSidebar = keptStore("sidebar", true);
/** On a narrow screen the sidebar is a drawer, which starts shut. */
export const isDrawerOpen = new Store(false);

function following(query: string): Store<boolean> {
  const media = matchMedia(query);
  const store = new Store(media.matches);
  media.addEventListener("change", () => store.set(media.matches));
  return store;
}

/** The style sheets have the same width. */
export const isNarrow = following("(max-width: 720px)");
export const isDark = new Store(false);

const systemIsDark = following("(prefers-color-scheme: dark)");

function applyTheme(): void {
  document.documentElement.dataset.theme = theme.get();
  isDark.set(theme.get() === "system" ? systemIsDark.get() : theme.get() === "dark");
}

theme.subscribe(applyTheme);
systemIsDark.subscribe(applyTheme);
applyTheme();

export function clamp(value: number, { least, most }: { least: number; most: number }): number {
  return Math.max(least, Math.min(most, value));
}
