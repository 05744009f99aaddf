// Terminals, on hosts and in boxes. Nothing that is typed or shown goes into the audit log.
import { HoldfastError } from "../../api/errors.ts";
import type { Input } from "../../api/operations/all.ts";
import type { Terminal } from "../../hosts/terminals/terminal.ts";
import { deferred, sleep, within } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import type { Call, Handlers, Under } from "../call.ts";
import type { HeldTerminal } from "../workbench/held-terminal.ts";
import { startTerminal } from "../workbench/new-terminal.ts";
import { deskOf, findPlace, findTerminal, missingTerminal, visibility } from "../workbench/places.ts";
import { serveWorkbench } from "../workbench/socket.ts";

// A program that is not reading has its input kept for it, and the call does not wait for that.
const INPUT_PATIENCE_MS = 15_000;
// An agent takes an Enter that comes with other text for part of a paste, and does not act on it.
const ENTER_DELAY_MS = 50;
const CENSUS_PATIENCE_MS = 5000;
const CLOSING_PATIENCE_MS = 15_000;
// Each look for a text reads the whole screen.
const LOOK_EVERY_MS = 50;

/** Just after the gateway's start, it waits a moment for the terminal to be found again. */
async function reachTerminal(call: Call, id: string): Promise<HeldTerminal> {
  const held = await findTerminal(call, id);
  await held.terminal.found();
  return held;
}

async function isMet(terminal: Terminal, { until, text = "" }: Input<"terminals.wait">): Promise<boolean> {
  const { status, activity } = terminal;
  if (until === "text") return (await terminal.text()).includes(text.trimEnd());
  if (until === "attention") return activity.attention !== null;
  return status === "exited" || (until === "idle" && status === "live" && activity.isSettled);
}

async function waitFor({ signal }: Call, held: HeldTerminal, input: Input<"terminals.wait">): Promise<boolean> {
  const [{ terminal }, deadline] = [held, Date.now() + input.timeout_ms];
  let [stirred, isGone] = [deferred<void>(), false];
  const stir = () => stirred.resolve();
  const onGone = () => {
    isGone = true;
    stir();
  };
  held.on("gone", onGone).terminal.on("change", stir).on("output", stir);
  signal.addEventListener("abort", stir);
  try {
    for (; ; stirred = deferred()) {
      signal.throwIfAborted();
      if (isGone) throw missingTerminal(held.row.id);
      const isLast = terminal.status === "exited" || Date.now() >= deadline;
      const met = await isMet(terminal, input);
      if (met || isLast) return met;
      await within(deadline - Date.now(), stirred.promise);
      if (input.until === "text") await sleep(LOOK_EVERY_MS);
    }
  } finally {
    held.off("gone", onGone).terminal.off("change", stir).off("output", stir);
  }
}

async function deliver(terminal: Terminal, text: string): Promise<void> {
  terminal.type(Buffer.from(text));
  if ((await within(INPUT_PATIENCE_MS, terminal.inputTaken())) !== false) return;
  const what = "The link was lost as that was being sent. It arrives at most once, when the link is back.";
  throw new HoldfastError("unavailable", `${what} Read the terminal before you send it again.`);
}

export const TERMINALS: Handlers<Under<"terminals" | "workbench">> = {
  "terminals.create": (call, input) =>
    call.once(
      input,
      async (id) => (await findTerminal(call, id)).view,
      async (claim) => (await startTerminal(call, input, claim)).view,
    ),

  async "terminals.list"(call, given) {
    const [desk, maySee] = [deskOf(call), visibility(call)];
    await desk.sync();
    if ((given.host ?? given.sandbox) !== undefined)
      return { items: desk.terminalsIn((await findPlace(call, given)).view) };
    const items = [];
    for (const held of desk.openTerminals) if (await maySee(held)) items.push(held.view);
    return { items };
  },

  "terminals.get": async (call, { terminal }) => (await findTerminal(call, terminal)).view,

  async "terminals.send"(call, { terminal: id, text, enter }) {
    const { terminal } = await reachTerminal(call, id);
    await call.auditAhead();
    if (text !== "") await deliver(terminal, text);
    if (text !== "" && enter) await sleep(ENTER_DELAY_MS);
    if (enter) await deliver(terminal, "\r");
    return {};
  },

  async "terminals.read"(call, { terminal, lines, screen }) {
    const held = await reachTerminal(call, terminal);
    const text = await held.terminal.text(screen);
    return { ...held.view, text: lines ? text.split("\n").slice(-lines).join("\n") : text };
  },

  async "terminals.census"(call, { terminal: id }) {
    const { terminal } = await findTerminal(call, id);
    const count = terminal.exit ? 0 : await within(CENSUS_PATIENCE_MS, terminal.census());
    if (typeof count === "number") return { count };
    throw new HoldfastError("unavailable", "The terminal's processes cannot be counted for now. Try again.");
  },

  async "terminals.wait"(call, input) {
    if ((input.until === "text") !== (input.text !== undefined))
      throw invalid('Give a text with "text", and only then.');
    const held = await reachTerminal(call, input.terminal);
    const met = await waitFor(call, held, input);
    return { ...held.view, met };
  },

  async "terminals.resize"(call, { terminal, ...size }) {
    const held = await reachTerminal(call, terminal);
    held.terminal.resize(size);
    await held.store();
    return held.view;
  },

  async "terminals.close"(call, { terminal: id, force }) {
    const held = await reachTerminal(call, id);
    const { status } = held.terminal;
    if (status === "unknown" && !force) {
      const what = "The terminal cannot be reached, and may well be running.";
      throw new HoldfastError("unavailable", `${what} Wait for its link, or force it to be closed when that is back.`);
    }
    await call.change((queries) =>
      queries.updateTable("terminals").set({ stage: "closing" }).where("id", "=", id).execute(),
    );
    await deskOf(call).refresh();
    if (status !== "unknown") await within(CLOSING_PATIENCE_MS, held.finishClosing());
    return {};
  },

  "workbench.connect": async (call) => ({ serve: (webSocket) => serveWorkbench(call, webSocket) }),
};
