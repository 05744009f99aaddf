// Tells of the terminals that want someone, while nobody is looking at them.
import type { TerminalView } from "../../src/api/operations/all.ts";
import { isOwn } from "../api/session.ts";
import { focused } from "../layout/focus.ts";
import { terminalIn } from "../layout/labels.ts";
import { showTerminal } from "../layout/opening.ts";
import { layout } from "../layout/stored.ts";
import { terminals, terminalWith, titleOf, whereIs } from "../live/terminals.ts";
import { Store } from "../support/store.ts";
import { dismissToast, toast } from "../ui/kit.ts";

/** The page can be seen, and has the keyboard. */
export const isLooking = new Store(document.hasFocus());
/** Browsers have no notifications for a page that is served over plain HTTP. */
export const mayNotify = new Store("Notification" in window ? Notification.permission : "denied");

for (const event of ["focus", "blur", "visibilitychange"]) {
  addEventListener(event, () => isLooking.set(document.hasFocus() && !document.hidden));
}

/** Browsers ask only if this comes from a click. */
export async function askToNotify(): Promise<void> {
  if ("Notification" in window) mayNotify.set(await Notification.requestPermission());
  if (mayNotify.get() === "granted") toast("You will be notified when a terminal needs you.");
  else
    toast("The browser does not allow notifications from this site. Its settings can change that.", { tone: "warn" });
}

/** Those that the caller has started or has in a pane, the longest waiting first. */
export function callingTerminals(): TerminalView[] {
  const bound = Object.values(layout.get().bindings);
  return [...terminals.get().values()]
    .filter((terminal) => terminal.attention && (isOwn(terminal) || bound.includes(terminal.id)))
    .sort((a, b) => Date.parse(a.attention?.time ?? "") - Date.parse(b.attention?.time ?? ""));
}

function isLookedAt({ id }: TerminalView): boolean {
  const { pane } = focused();
  return isLooking.get() && !!pane && terminalIn(pane)?.id === id;
}

/** Returns what takes it back. */
function announce(terminal: TerminalView): () => void {
  const { id, attention } = terminal;
  const [title, body] = [`${titleOf(terminal)} · ${whereIs(terminal)}`, attention?.message || "It needs attention."];
  const show = () => void showTerminal(terminalWith(id) ?? terminal);
  let notification: Notification | undefined;
  toast(body, { id, title, tone: "warn", icon: "bell", action: { label: "Show", run: show } });
  try {
    notification = mayNotify.get() === "granted" ? new Notification(title, { body, tag: id }) : undefined;
  } catch {
    // Phones allow them only to service workers.
  }
  notification?.addEventListener("click", () => {
    window.focus();
    show();
  });
  return () => {
    dismissToast(id);
    notification?.close();
  };
}

/** Returns what ends it. */
export function announceAttention(): () => void {
  const announced = new Map<string, () => void>();
  let before = terminals.get();
  return terminals.subscribe(() => {
    const calling = callingTerminals().filter((terminal) => !isLookedAt(terminal));
    for (const [id, takeBack] of announced) {
      if (calling.some((terminal) => terminal.id === id)) continue;
      takeBack();
      announced.delete(id);
    }
    for (const terminal of calling) {
      // What was calling before the page was loaded has its marks, and is no news. Nor is one more of the same bell.
      const old = before.get(terminal.id);
      const isNews = old ? old.attention?.message !== terminal.attention?.message : before.size > 0;
      if (isNews) announced.set(terminal.id, announce(terminal));
    }
    before = terminals.get();
    document.title = calling.length > 0 ? `(${calling.length}) Holdfast` : "Holdfast";
  });
}
