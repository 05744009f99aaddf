// Terminals on hosts and in boxes, and each member's layout of them.
import { z } from "zod";
import { count, nothing, pairs, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";
import { PLACE, path, place } from "./places.ts";

export const MAX_COLS = 500;
export const MAX_ROWS = 200;
export const SCROLLBACK_LINES = 5000;
const MAX_TABS = 100;
export const MAX_PANES = 256;
export const MAX_SPLIT_DEPTH = 16;
export const MAX_TYPED_BYTES = 1024 * 1024;

const TERMINAL = { terminal: text(160).describe("Its id") };
const AT_TERMINAL = "/orgs/{org}/terminals/{terminal}";

export const cols = z.int().min(2).max(MAX_COLS);
export const rows = z.int().min(1).max(MAX_ROWS);
const layoutId = z.string().regex(/^[\w-]{1,64}$/, 'must be up to 64 letters, digits and "_-"');

const terminal = z.object({
  id: z.string().describe("ssh:HOST@@ID or box:BOX@@ID, where HOST and BOX are ids"),
  place,
  name: z.string().nullable(),
  command: words.describe("Its program alone, as arguments may hold secrets. Empty for the login shell"),
  worktree: z.string().nullable(),
  cwd: z.string().nullable().describe("Where it started, if that was chosen"),
  tab: z.string().describe("The one that it was made for, as its environment has it"),
  pane: z.string().describe("Likewise"),
  status: z.enum(["live", "exited", "unknown"]).describe('A lost link only ever means "unknown"'),
  pid: count.nullable(),
  exit_code: z.int().nullable().describe("Null too for one whose end nobody saw, as when its machine was restarted"),
  cols: count,
  rows: count,
  title: z.string().describe("As its program set it"),
  activity: z.enum(["idle", "working", "waiting", "done"]),
  attention: z.object({ time, message: z.string() }).nullable().describe("Until someone types, or has seen it"),
  missed_bytes: count.describe("Output that came too fast, or in too long an outage, to be shown"),
  created_by: z.string(),
  created_at: time,
});

/** A pane with no view shows the terminal that is bound to it, if any. */
export interface Pane {
  pane: string;
  view?: Record<string, string> | undefined;
}

export interface Split {
  /** The direction in which its parts follow each other. */
  split: "row" | "column";
  parts: { share: number; node: Pane | Split }[];
}

const node: z.ZodType<Pane | Split, Pane | Split> = z
  .union([
    z.strictObject({ pane: layoutId, view: z.record(text(32), z.string().max(4096)).optional() }),
    z.strictObject({
      split: z.enum(["row", "column"]),
      parts: z.array(z.strictObject({ share: z.number().positive().max(1e6), node: z.lazy(() => node) })).min(2),
    }),
  ])
  .meta({ title: "LayoutNode" });
const tab = z.strictObject({ id: layoutId, title: text(128).nullable().default(null), root: node });

const layout = z.object({
  revision: count.describe("Of the tabs. It is 0 until they are first set"),
  tabs: z.array(tab),
  bindings: pairs.describe("The terminal of each pane that has one. They are stored with that terminal's place"),
});

export const TERMINALS = {
  "terminals.create": operation("POST /orgs/{org}/terminals", {
    summary: "Start a shell or a command in a terminal that outlives its clients, its link and the gateway",
    role: "member",
    creates: true,
    input: {
      ...PLACE,
      name: text(128).optional(),
      command: words.optional().describe("Default: the login shell"),
      worktree: path.optional().describe("A worktree's folder, where it starts"),
      cwd: path.optional(),
      env: pairs.default({}),
      cols: cols.default(120),
      rows: rows.default(32),
      tab: layoutId.optional(),
      pane: layoutId.optional().describe("A pane of your layout, to bind it to"),
    },
    output: terminal,
  }),
  "terminals.list": operation("GET /orgs/{org}/terminals", {
    summary: "List the terminals that you may see, or those of one place, oldest first",
    role: "viewer",
    input: PLACE,
    output: z.object({ items: z.array(terminal) }),
  }),
  "terminals.get": operation(`GET ${AT_TERMINAL}`, {
    summary: "Show a terminal",
    role: "viewer",
    input: TERMINAL,
    output: terminal,
  }),
  "terminals.send": operation(`POST ${AT_TERMINAL}/input`, {
    summary: "Type into a terminal that is live",
    role: "member",
    input: { ...TERMINAL, text: z.string().max(MAX_TYPED_BYTES), enter: z.boolean().default(false) },
    output: nothing,
  }),
  "terminals.read": operation(`GET ${AT_TERMINAL}/text`, {
    summary: "Read a terminal's screen and what has scrolled off it, as plain text",
    role: "viewer",
    input: {
      ...TERMINAL,
      lines: count.min(1).optional().describe("Only this many of the last"),
      screen: z.boolean().default(false).describe("Only what is on the screen"),
    },
    output: terminal.extend({ text: z.string() }),
  }),
  "terminals.census": operation(`GET ${AT_TERMINAL}/processes`, {
    summary: "Count the processes that closing a terminal would hang up on. A shell with no jobs has one",
    role: "viewer",
    input: TERMINAL,
    output: z.object({ count }),
  }),
  "terminals.wait": operation(`GET ${AT_TERMINAL}/wait`, {
    summary: "Show a terminal once it has come to something or has exited, or after the timeout",
    role: "viewer",
    input: {
      ...TERMINAL,
      until: z.enum(["exit", "idle", "attention", "text"]).default("exit").describe('"idle" is all but working'),
      text: text(4096).optional().describe('What "text" waits for, on the screen or above it'),
      timeout_ms: count.max(25_000).default(25_000),
    },
    output: terminal.extend({ met: z.boolean() }),
  }),
  "terminals.resize": operation(`PUT ${AT_TERMINAL}/size`, {
    summary: "Resize a terminal",
    role: "member",
    input: { ...TERMINAL, cols, rows },
    output: terminal,
  }),
  "terminals.close": operation(`DELETE ${AT_TERMINAL}`, {
    summary: "Hang up on a terminal, and forget it",
    role: "member",
    input: { ...TERMINAL, force: z.boolean().default(false).describe("If it is unknown, hang up once it is found") },
    output: nothing,
  }),
  "layout.get": operation("GET /orgs/{org}/layout", {
    summary: "Show your tabs and their panes",
    role: "viewer",
    input: {},
    output: layout,
  }),
  "layout.set": operation("PUT /orgs/{org}/layout", {
    summary: "Replace your tabs, unless they have changed since that revision. No terminal ends for it",
    role: "viewer",
    input: { revision: count, tabs: z.array(tab).max(MAX_TABS) },
    output: layout,
  }),
  "layout.bind": operation("PUT /orgs/{org}/layout/panes/{pane}", {
    summary: "Show a terminal in one of your panes, or none",
    role: "viewer",
    input: { pane: layoutId, terminal: TERMINAL.terminal.nullable() },
    output: layout,
  }),
  "workbench.connect": operation("GET /orgs/{org}/workbench", {
    summary: "Watch terminals and type into them, and hear of changes, over one WebSocket",
    role: "viewer",
    stream: "socket",
    input: {},
    output: nothing,
  }),
};
