// Starts a terminal. Its row comes first, so that whatever happens next, no shell runs that nobody knows of.
import { HoldfastError } from "../../api/errors.ts";
import type { Input, PlaceView } from "../../api/operations/all.ts";
import * as check from "../../box/check.ts";
import { notRunningError } from "../../box/describe.ts";
import { RUN_COMMAND, RUN_SHELL, surveyLogin } from "../../box/logins.ts";
import { isJob } from "../../box/spec.ts";
import { HostMachine } from "../../hosts/bulk.ts";
import { absolute, homeOf, terminalCommand } from "../../hosts/commands.ts";
import type { Machine } from "../../hosts/machine.ts";
import type { Command } from "../../keeper/messages.ts";
import { lockOrg } from "../../store/database.ts";
import { writeDocument } from "../../store/documents.ts";
import { nextPosition } from "../../store/pages.ts";
import type { Queries } from "../../store/tables.ts";
import type { TerminalRow } from "../../store/workbench-tables.ts";
import { within } from "../../support/async.ts";
import { quoted, randomId } from "../../support/text.ts";
import { isMember } from "../access/tokens.ts";
import { type Call, type Claim, releaseClaim } from "../call.ts";
import { touch } from "../sandboxes/activity.ts";
import { findBox } from "../sandboxes/find.ts";
import { startWorkspace } from "../workspaces/life.ts";
import { bindPane } from "./bindings.ts";
import { type HeldTerminal, type TerminalRecord, terminalId } from "./held-terminal.ts";
import { deskOf, findHost, missingTerminal, placeInBox, requireOnePlace } from "./places.ts";

// Each has a screen of up to 12 MB in the gateway.
const MAX_TERMINALS = 256;
const FOLDER_PATIENCE_MS = 10_000;
// After this the terminal is shown as unknown. It starts, once, when its keeper is next reached.
const START_PATIENCE_MS = 15_000;
const MAX_PROGRAM_CHARACTERS = 200;

type Wish = Input<"terminals.create">;

interface Site {
  id: string;
  place: PlaceView;
  columns: Pick<TerminalRow, "host_id" | "box_id">;
  generation: number | null;
  machine: Machine;
  home: string;
  /** Where a relative path starts. */
  start: string;
  command(cwd: string | undefined, env: Record<string, string>): Promise<Command>;
}

async function siteOnHost(call: Call, { host: key = "", command = [], cols, rows }: Wish): Promise<Site> {
  const { host, place } = await findHost(call, key, "use");
  const link = await host.link();
  return {
    id: terminalId("ssh", place.id, randomId()),
    place,
    columns: { host_id: place.id, box_id: null },
    generation: null,
    machine: new HostMachine(place.name, link),
    home: homeOf(link.env),
    start: homeOf(link.env),
    command: async (cwd, env) =>
      terminalCommand(link.env, command, { cwd, env: { ...env, HOLDFAST_HOST: place.name }, size: { cols, rows } }),
  };
}

async function siteInBox(call: Call, { sandbox = "", command = [], cols, rows }: Wish): Promise<Site> {
  const found = await findBox(call, sandbox, "use");
  if (found.workspace) await startWorkspace(call, found.workspace.id);
  else if (!isJob(found.record.spec)) await call.tenant.handle(found.record).start();
  // That may have waited for a rebuild.
  const { row, record, workspace } = found.workspace ? await findBox(call, found.workspace.name, "use") : found;
  const box = call.tenant.handle(record);
  const info = await box.info();
  if (info.status !== "running") throw notRunningError("open a terminal in", info);
  const login = await within(FOLDER_PATIENCE_MS, surveyLogin(box, undefined));
  if (!login) throw new HoldfastError("unavailable", "The box did not say in time which shell it has. Try again.");
  return {
    id: terminalId("box", row.id, randomId()),
    place: placeInBox(call, row, workspace).view,
    columns: { host_id: null, box_id: row.id },
    generation: info.generation,
    machine: box,
    home: login.folder,
    start: record.spec.cwd,
    command(cwd, env) {
      const script = command.length > 0 ? [RUN_COMMAND, "sh", ...command] : [RUN_SHELL, "sh", login.shell];
      const wish = { cwd: cwd ?? login.folder, env: { SHELL: login.shell, ...env }, tty: { cols, rows } };
      return call.tenant.lifecycle.commandFor(record, [...login.starter, "-c", ...script], wish);
    },
  };
}

async function requireFolder({ machine, place }: Site, path: string, signal: AbortSignal): Promise<void> {
  const found = await within(FOLDER_PATIENCE_MS, machine.files.stat(path, { follow: true, signal }));
  if (found?.type === "directory") return;
  const what = found ? "is not a folder" : "does not answer";
  throw new HoldfastError("not_found", `${quoted(path)} of ${quoted(place.name)} ${what}. Start somewhere else.`);
}

async function requireRoom(queries: Queries, orgId: string): Promise<void> {
  await lockOrg(queries, orgId);
  const others = await queries.selectFrom("terminals").select("id").where("org_id", "=", orgId).execute();
  if (others.length < MAX_TERMINALS) return;
  throw new HoldfastError(
    "limit_exceeded",
    `The org has ${MAX_TERMINALS} terminals. Close some, such as those that have exited.`,
  );
}

export async function startTerminal(call: Call, wish: Wish, claim: Claim): Promise<HeldTerminal> {
  requireOnePlace(wish);
  const { name = null, tab = randomId(), pane = randomId(), cols, rows } = wish;
  const [words, env] = [wish.command?.length ? check.command(wish.command) : [], check.pairs(wish.env, "env")];
  const site = await (wish.host === undefined ? siteInBox : siteOnHost)(call, wish);
  const { id, place, generation, columns } = site;
  const worktree = wish.worktree === undefined ? null : absolute(wish.worktree, site.home, site.start);
  const cwd = wish.cwd === undefined ? worktree : absolute(wish.cwd, site.home, worktree ?? site.start);
  if (cwd) await requireFolder(site, cwd, call.signal);
  const stamps = { HOLDFAST_TERMINAL: id, HOLDFAST_WORKTREE: worktree ?? "", HOLDFAST_TAB: tab, HOLDFAST_PANE: pane };
  // Its arguments may hold secrets.
  const program = words[0]?.slice(0, MAX_PROGRAM_CHARACTERS);
  const record: TerminalRecord = {
    place,
    generation,
    name,
    command: program ? [program] : [],
    worktree,
    cwd,
    tab,
    pane,
  };
  const [desk, binds] = [deskOf(call), wish.pane !== undefined && isMember(call.caller)];

  desk.commands.set(id, await site.command(cwd ?? undefined, { ...env, ...stamps }));
  try {
    [call.target, call.detail] = [id, { place: place.name, program }];
    await call.change(async (queries) => {
      await requireRoom(queries, call.org.id);
      const made = { id, org_id: call.org.id, position: nextPosition(), created_at: Date.now(), ...columns };
      const state = { stage: "starting", pid: null, exit_code: null, cols, lines: rows } as const;
      const by = { creator_id: call.caller.holderId, creator: call.actor };
      await queries
        .insertInto("terminals")
        .values({ ...made, ...by, ...state, record: writeDocument(record) })
        .execute();
      if (binds) await bindPane(queries, call, pane, id);
      if (columns.box_id) await touch(queries, columns.box_id);
      await claim(queries, id);
    });
    await desk.sync();
  } finally {
    desk.commands.delete(id);
  }
  const held = desk.terminals.get(id);
  if (!held) throw missingTerminal(id);
  await within(START_PATIENCE_MS, held.terminal.started).catch(async (refusal) => {
    await call.database.deleteFrom("terminals").where("id", "=", id).execute();
    await Promise.all([releaseClaim(call.database, id), desk.refresh()]);
    throw refusal;
  });
  await held.store();
  if (binds) call.gateway.workbench.announce(call.org.id, "layout", call.caller.holderId);
  return held;
}
