// Closes panes and terminals, and never ends running work without asking.
import type { TerminalView } from "../../src/api/operations/all.ts";
import { call } from "../api/client.ts";
import { can, isOwn } from "../api/session.ts";
import { terminalWith, titleOf, whereIs } from "../live/terminals.ts";
import { counted } from "../support/text.ts";
import { choose, confirm, toastError } from "../ui/kit.ts";
import { focused, focusPane, lastUsedOf } from "./focus.ts";
import { forgetStart } from "./opening.ts";
import { boundTo, editLayout, layout } from "./stored.ts";
import { panesOf, removePanes, type Tab } from "./tree.ts";

// The ends of the usual prompts of sh, zsh, fish and their themes; not "45%", "####" or Python's ">>>".
const PROMPT = /(?:\$|(?<!#)#|(?<!\d)%|(?<=[\w~/)\]])>|^❯)$/;
const READ_PATIENCE_MS = 3000;

/** A shell with no jobs, at its prompt: one that has run `exec` is alone too. In any doubt it is taken to be at work. */
async function hasNothingToLose({ id, status, command }: TerminalView): Promise<boolean> {
  if (status === "exited") return true;
  if (status !== "live" || command.length > 0) return false;
  const signal = AbortSignal.timeout(READ_PATIENCE_MS);
  const [now, census] = await Promise.all([
    call("terminals.read", { terminal: id, screen: true }, { signal }),
    call("terminals.census", { terminal: id }, { signal }),
  ]).catch(() => []);
  return (
    census?.count === 1 &&
    !!now &&
    now.activity !== "working" &&
    PROMPT.test(now.text.trimEnd().split("\n").at(-1) ?? "")
  );
}

function hangUp({ id }: TerminalView): Promise<unknown> {
  return call("terminals.close", { terminal: id, force: true }).catch(toastError);
}

function Listed({ terminals, children }: { terminals: TerminalView[]; children: string }) {
  return (
    <div className="stack">
      <ul className="listed">
        {terminals.map((terminal) => (
          <li key={terminal.id} className="truncate">
            <strong>{titleOf(terminal)}</strong> {whereIs(terminal)}
          </li>
        ))}
      </ul>
      <p>
        {children}
        {terminals.some(({ status }) => status === "unknown") && " One that is out of reach ends once it is found."}
      </p>
    </div>
  );
}

/** The caller's own terminals that no pane but these shows. */
function leftUnshown(ids: string[]): TerminalView[] {
  const now = layout.get();
  const elsewhere = panesOf(removePanes(now.tabs, ids)).map(({ pane }) => boundTo(now, pane));
  return [...new Set(ids.map((id) => terminalWith(boundTo(now, id))))]
    .filter((terminal) => terminal !== undefined)
    .filter((terminal) => !elsewhere.includes(terminal.id) && isOwn(terminal));
}

export async function closePanes(ids: string[]): Promise<void> {
  const shown = can("terminals.close") ? leftUnshown(ids) : [];
  const verdicts = await Promise.all(shown.map(hasNothingToLose));
  const busy = shown.filter((_, index) => !verdicts[index]);
  let ending = shown;
  if (busy.length > 0) {
    const title = `${busy.length === 1 ? "A terminal" : counted(busy.length, "terminal")} may still be at work`;
    const body = <Listed terminals={busy}>What is kept running stays in the sidebar, to be opened again.</Listed>;
    const choice = await choose({ title, body }, [
      { action: "End", tone: "danger" },
      { action: "Keep running", tone: "primary" },
    ]);
    if (!choice) return;
    if (choice === "Keep running") ending = shown.filter((terminal) => !busy.includes(terminal));
  }
  const { tab } = focused();
  const sibling = lastUsedOf(panesOf(removePanes(tab ? [tab] : [], ids)));
  const stored = editLayout((tabs) => removePanes(tabs, ids));
  focusPane((sibling ?? focused().pane)?.pane);
  for (const id of ids) forgetStart(id);
  if (await stored) await Promise.all(ending.map(hangUp));
}

export function closeTab(tab: Tab): Promise<void> {
  return closePanes(panesOf([tab]).map(({ pane }) => pane));
}

/** With its panes, if it has any. */
export async function endTerminal(terminal: TerminalView): Promise<void> {
  const body = <Listed terminals={[terminal]}>Its programs are hung up on, and its output is forgotten.</Listed>;
  const isWanted =
    (await hasNothingToLose(terminal)) ||
    (await confirm({ title: "End this terminal?", body, action: "End", danger: true }));
  if (!isWanted) return;
  const ids = Object.keys(layout.get().bindings).filter((pane) => boundTo(layout.get(), pane) === terminal.id);
  if ((await hangUp(terminal)) && ids.length > 0) await editLayout((tabs) => removePanes(tabs, ids));
}
