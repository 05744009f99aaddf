// The member's layout, which the gateway keeps. An edit shows at once, and is then stored by compare-and-swap.
import type { HoldfastError } from "../../src/api/errors.ts";
import type { Layout } from "../../src/api/operations/all.ts";
import { asFailure, type CallOptions, call } from "../api/client.ts";
import { Store } from "../support/store.ts";
import { toastError } from "../ui/kit.ts";
import type { Tab } from "./tree.ts";

const MAX_CONFLICTS = 8;
// A request that hangs would hold up every one after it.
const PATIENCE_MS = 15_000;
const RETRY_MS = 3000;

type Edit = (tabs: Tab[]) => Tab[];

/** With the edits that are not yet stored. */
export const layout = new Store<Layout>({ revision: -1, tabs: [], bindings: {} });
export const layoutError = new Store<HoldfastError | undefined>(undefined);
/** Whether the last change to what is shown was made in this browser. Only then does it resize terminals to suit. */
export const isInUse = new Store(true);

let stored = layout.get();
let unstored: Edit[] = [];
let turns: Promise<unknown> = Promise.resolve();
let waitingRefresh: Promise<void> | undefined;
let retry: number | undefined;

export function isLoaded({ revision }: Layout): boolean {
  return revision >= 0;
}

/** A pane's id is the member's own text, and may be "constructor". */
export function boundTo({ bindings }: Layout, pane: string | undefined): string | undefined {
  return pane !== undefined && Object.hasOwn(bindings, pane) ? bindings[pane] : undefined;
}

function show(): void {
  const shown = { ...stored, tabs: unstored.reduce((tabs, edit) => edit(tabs), stored.tabs) };
  if (JSON.stringify(shown) !== JSON.stringify(layout.get())) layout.set(shown);
}

/** Bindings have no revision, so only the order of the requests tells which answer is the newest. */
function inTurn<T>(work: (options: CallOptions) => Promise<T>): Promise<T> {
  const done = turns.then(() => work({ signal: AbortSignal.timeout(PATIENCE_MS) }).finally(show));
  turns = done.catch(() => {});
  return done;
}

async function load(options: CallOptions): Promise<void> {
  const fresh = await call("layout.get", {}, options);
  if (isLoaded(stored) && fresh.revision !== stored.revision) isInUse.set(false);
  stored = fresh;
}

export function refreshLayout(): Promise<void> {
  waitingRefresh ??= inTurn(async (options) => {
    waitingRefresh = undefined;
    clearTimeout(retry);
    try {
      await load(options);
      layoutError.set(undefined);
    } catch (error) {
      layoutError.set(asFailure(error));
      if (asFailure(error).code !== "unauthenticated") retry = setTimeout(refreshLayout, RETRY_MS);
    }
  });
  return waitingRefresh;
}

/** Resolves to whether it was stored. If not, it has been undone, and the reason shown. */
export function editLayout(edit: Edit): Promise<boolean> {
  unstored.push(edit);
  isInUse.set(true);
  show();
  return inTurn(async (options) => {
    try {
      if (!isLoaded(stored)) await load(options);
      for (let conflicts = 0; ; conflicts++) {
        try {
          stored = await call("layout.set", { revision: stored.revision, tabs: edit(stored.tabs) }, options);
          return true;
        } catch (error) {
          if (asFailure(error).code !== "conflict" || conflicts === MAX_CONFLICTS) throw error;
          await load(options);
        }
      }
    } catch (error) {
      toastError(error);
      return false;
    } finally {
      unstored = unstored.slice(1);
    }
  });
}

export function bindPane(pane: string, terminal: string): Promise<void> {
  return inTurn(async (options) => {
    stored = await call("layout.bind", { pane, terminal }, options);
  });
}
