// The screens of all panes. One is made when its pane is first shown.
import { isInUse, layout } from "../layout/stored.ts";
import { panesOf } from "../layout/tree.ts";
import { fontPx, forScreenReader, isDark } from "../shell/preferences.ts";
import { Screen } from "./screen.ts";

// A hidden one is kept so that its tab comes back at once, even with no link. A full one holds about 7 MiB.
const MAX_HIDDEN_SCREENS = 16;

/** By pane, the last to have been shown last. */
const screens = new Map<string, Screen>();

export function screenIn(pane: string | undefined): Screen | undefined {
  return screens.get(pane ?? "");
}

export function showScreen(pane: string, container: HTMLElement): Screen {
  const screen = screens.get(pane) ?? new Screen(container);
  screens.delete(pane);
  screens.set(pane, screen);
  screen.show(container);
  return screen;
}

function dropUnwanted(): void {
  const panes = new Set(panesOf(layout.get().tabs).map(({ pane }) => pane));
  const hidden = [...screens].filter(([, { isShown }]) => !isShown);
  const kept = hidden.filter(([pane]) => panes.has(pane)).slice(-MAX_HIDDEN_SCREENS);
  for (const [pane, screen] of hidden.filter((entry) => !kept.includes(entry))) {
    screens.delete(pane);
    screen.dispose();
  }
}

export function hideScreen(screen: Screen): void {
  screen.hide();
  // Those of the tab that is coming are shown first.
  setTimeout(dropUnwanted);
}

for (const preference of [isDark, fontPx, forScreenReader]) {
  preference.subscribe(() => {
    for (const screen of screens.values()) screen.applyPreferences();
  });
}

for (const event of ["pointerdown", "keydown", "resize"]) addEventListener(event, () => isInUse.set(true), true);

// Whoever comes back from another browser finds all of these panes filled again.
addEventListener("focus", () => {
  isInUse.set(true);
  for (const screen of screens.values()) if (screen.isShown) screen.claimSize();
});
