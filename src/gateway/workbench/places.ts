// Finds the host, the place or the terminal that a call is about, among those that its caller may have.
import { HoldfastError } from "../../api/errors.ts";
import type { PlaceView } from "../../api/operations/all.ts";
import { LOCAL_HOST } from "../../api/operations/hosts.ts";
import { notRunningError } from "../../box/describe.ts";
import type { Machine } from "../../hosts/machine.ts";
import { boxRow, storedIn } from "../../store/boxes.ts";
import type { BoxRow } from "../../store/tables.ts";
import type { PlaceColumns } from "../../store/workbench-tables.ts";
import { errorCode, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast, requireRole } from "../access/roles.ts";
import type { Caller } from "../access/tokens.ts";
import type { Call } from "../call.ts";
import { authorize, findBox } from "../sandboxes/find.ts";
import { loadWorkspace, type Workspace } from "../workspaces/record.ts";
import type { Desk } from "./desk.ts";
import type { HeldHost } from "./held-host.ts";
import type { HeldTerminal } from "./held-terminal.ts";
import { addLocalHost, maySeeHost, missingHost } from "./host-record.ts";

export interface Place {
  view: PlaceView;
  columns: PlaceColumns;
  /** It starts nothing, and is not a sandbox's activity. */
  machine(): Promise<Machine>;
}

export function deskOf({ gateway, org }: Call): Desk {
  return gateway.workbench.of(org.id);
}

function hostNamed({ hosts }: Desk, key: string): HeldHost | undefined {
  return hosts.get(key) ?? [...hosts.values()].find(({ row }) => row.name === key);
}

/** A platform admin has "local" in every org, from the first time that they look for it. */
export async function provideLocalHost(call: Call): Promise<void> {
  if (!call.caller.isPlatformAdmin || hostNamed(deskOf(call), LOCAL_HOST)) return;
  await addLocalHost(call.database, call.org.id);
  await deskOf(call).refresh();
}

function mayUseHost(caller: Caller, { record }: HeldHost): boolean {
  return maySeeHost(caller, record) && isAtLeast(caller.role, "member");
}

/** To "own" one is to have added it, or to be an admin. */
export async function findHost(call: Call, key: string, need: "see" | "use" | "own"): Promise<HeldHost> {
  const desk = deskOf(call);
  if (key === LOCAL_HOST) await provideLocalHost(call);
  if (!hostNamed(desk, key)) await desk.sync();
  const held = hostNamed(desk, key);
  if (key === LOCAL_HOST && !call.caller.isPlatformAdmin) {
    const what = 'The host "local" is the gateway\'s own machine, and needs a platform admin.';
    throw new HoldfastError("permission_denied", `${what} Use a workspace, or add an SSH host.`);
  }
  if (!held) throw missingHost(key);
  const { id, name, creator, creator_id } = held.row;
  call.stillMay = async (caller) => {
    if (!maySeeHost(caller, held.record)) throw missingHost(key);
    if (need !== "see") requireRole(caller, "member", "Using a host");
    if (need === "own" && creator_id !== caller.holderId && !isAtLeast(caller.role, "admin"))
      throw new HoldfastError("permission_denied", `Host ${quoted(name)} is ${creator}'s. Ask them, or an admin.`);
  };
  await call.stillMay(call.caller);
  [call.target, call.detail] = [name, { id }];
  return held;
}

function placeOnHost({ place, bulk }: HeldHost): Place {
  return {
    view: place,
    columns: { host_id: place.id, box_id: null, workspace_id: null },
    machine: () => bulk.machine(),
  };
}

export function placeInBox(call: Call, row: BoxRow, workspace: Workspace | null): Place {
  const { id, name } = workspace ?? row;
  return {
    view: { kind: workspace ? "workspace" : "sandbox", id, name },
    columns: { host_id: null, box_id: workspace ? null : id, workspace_id: workspace ? id : null },
    async machine() {
      const box = call.tenant.handle(storedIn(row).record);
      const info = await box.info();
      if (info.status !== "running") throw notRunningError("look into", { ...info, name });
      return box;
    },
  };
}

export function requireOnePlace({ host, sandbox }: { host?: string | undefined; sandbox?: string | undefined }): void {
  if ((host === undefined) === (sandbox === undefined)) throw invalid("Give a host or a sandbox, and not both.");
}

export async function findPlace(
  call: Call,
  given: { host?: string | undefined; sandbox?: string | undefined },
): Promise<Place> {
  requireOnePlace(given);
  if (given.host !== undefined) return placeOnHost(await findHost(call, given.host, "use"));
  const { row, workspace } = await findBox(call, given.sandbox ?? "", "use");
  return placeInBox(call, row, workspace);
}

/** Null if the caller may not use it, or it has gone. */
export async function placeOf(call: Call, columns: Partial<PlaceColumns>, caller = call.caller): Promise<Place | null> {
  const { host_id, box_id, workspace_id } = columns;
  const held = host_id ? deskOf(call).hosts.get(host_id) : undefined;
  if (host_id) return held && mayUseHost(caller, held) ? placeOnHost(held) : null;
  try {
    const id = workspace_id ? (await loadWorkspace(call.database, workspace_id)).boxId : box_id;
    const row = id ? await boxRow(call.database, id) : undefined;
    return row?.org_id === call.org.id ? placeInBox(call, row, await authorize(call, caller, row, "use")) : null;
  } catch (error) {
    if (["permission_denied", "not_found", "corrupt"].includes(errorCode(error) ?? "")) return null;
    throw error;
  }
}

export function missingTerminal(id: string): HoldfastError {
  return new HoldfastError(
    "not_found",
    `There is no terminal ${quoted(id)}. \`holdfast term ls\` lists those there are.`,
  );
}

/** It leaves the call as it is. Whoever may use a place may see its terminals. */
export async function terminalFor(call: Call, id: string, caller = call.caller): Promise<HeldTerminal> {
  const desk = deskOf(call);
  if (!desk.terminals.has(id)) await desk.sync();
  const held = desk.terminals.get(id);
  if (!held || !(await placeOf(call, held.row, caller)) || held.isClosing) throw missingTerminal(id);
  return held;
}

export async function findTerminal(call: Call, id: string): Promise<HeldTerminal> {
  const held = await terminalFor(call, id);
  call.stillMay = async (caller) => (await placeOf(call, held.row, caller)) ?? Promise.reject(missingTerminal(id));
  [call.target, call.detail] = [id, { place: held.record.place.name }];
  return held;
}

/** Answers once for each place, and so suits one caller at one moment. */
export function visibility(call: Call, caller = call.caller): (held: HeldTerminal) => Promise<boolean> {
  const known = new Map<string | null, Promise<boolean>>();
  return ({ row }) => {
    const key = row.host_id ?? row.box_id;
    const answer = known.get(key) ?? placeOf(call, row, caller).then(Boolean);
    known.set(key, answer);
    return answer;
  };
}
