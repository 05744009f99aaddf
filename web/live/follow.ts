// Turns what the gateway tells into what the page knows.
import { WORKBENCH_VERSION } from "../../src/api/workbench.ts";
import { invalidate } from "../api/query.ts";
import { loadSession } from "../api/session.ts";
import { refreshLayout } from "../layout/stored.ts";
import { isDark } from "../shell/preferences.ts";
import { colorsFor } from "../terminal/colors.ts";
import { toast } from "../ui/kit.ts";
import { link, type News } from "./link.ts";
import { listTerminals, noteTerminal, terminalsError } from "./terminals.ts";

function tellColors(): void {
  const { foreground, background } = colorsFor(isDark.get());
  link.send({ type: "colors", foreground, background });
}

function offerReload(): void {
  const action = { label: "Reload", run: () => location.reload() };
  toast("The gateway is of another release than this page.", { tone: "warn", action });
}

function onNews(news: News): void {
  switch (news.type) {
    case "hello":
      if (news.version !== WORKBENCH_VERSION) offerReload();
      tellColors();
      void Promise.all([refreshLayout(), listTerminals(), invalidate()]);
      break;
    case "beat":
      if (terminalsError.get()) void listTerminals();
      break;
    case "terminal":
      noteTerminal(news.terminal);
      break;
    case "host":
      void invalidate("hosts");
      break;
    case "changed":
      // A terminal's bindings come and go with it.
      if (news.subject === "terminals") void Promise.all([listTerminals(), refreshLayout()]);
      else if (news.subject === "layout") void refreshLayout();
      else void invalidate(news.subject);
  }
}

/** A browser is not told why a WebSocket was refused, so this finds out whether it is for the session. */
function onLost(): void {
  loadSession().catch(() => {}); // The page says that the link is lost, or that the session is over.
}

/** Returns what ends it. */
export function followGateway(): () => void {
  const endings = [link.start({ onNews, onLost }), isDark.subscribe(tellColors)];
  // The page has something to show even where a proxy lets no WebSocket through.
  void Promise.all([refreshLayout(), listTerminals()]);
  return () => {
    for (const end of endings) end();
  };
}
