// Finding the boxes that a command is about.

import { HoldfastError } from "../api/errors.ts";
import type { BoxInfo, CreateOptions } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import { Runtime } from "../box/runtime.ts";
import { connect } from "../remote/connect.ts";
import { mapLimited } from "../support/async.ts";
import { chosenGateway, FOR_LOCAL_BOXES } from "./gateway/choose.ts";
import { withProgress } from "./progress.ts";
import { OWN_FAILURE, printLine, reportFailure, warn } from "./report.ts";
import { splitPair } from "./values.ts";

const BOXES_AT_ONCE = 32;

export const LABEL_FILTER = {
  label: { short: "l", value: "KEY[=VALUE]", repeats: true, help: "Only the boxes that have this label" },
} as const;

/** Someone who signed in long ago may not know that their commands go to a gateway. */
function withWayBack(error: unknown): never {
  const isUnreached = error instanceof HoldfastError && "mayHaveActed" in error && !error.mayHaveActed;
  if (!isUnreached || process.env.HOLDFAST_URL) throw error;
  throw new HoldfastError(error.code, `${error.message} ${FOR_LOCAL_BOXES}`, { cause: error });
}

export async function withRuntime<T>(work: (runtime: Runtime) => Promise<T>): Promise<T> {
  const gateway = chosenGateway();
  const runtime = await (gateway
    ? connect({ ...gateway, onWarning: warn }).catch(withWayBack)
    : Runtime.open({ onWarning: warn }));
  try {
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}

/** Shows how the pull is doing, if there is one. */
export function createBox(runtime: Runtime, options: CreateOptions): Promise<Box> {
  return withProgress((onProgress) => runtime.create({ ...options, onProgress }));
}

/** Whatever such a handle boots outlives this process, which is about to end. */
export async function findBox(runtime: Runtime, nameOrId: string): Promise<Box> {
  const box = await runtime.get(nameOrId, { detach: true });
  if (box) return box;
  throw await (await import("./missing-box.ts")).explainMissing(runtime, nameOrId);
}

export function withBox<T>(nameOrId: string | undefined, work: (box: Box) => Promise<T>): Promise<T> {
  return withRuntime(async (runtime) => work(await findBox(runtime, nameOrId ?? "")));
}

export async function listLabelled(runtime: Runtime, labels: string[]): Promise<BoxInfo[]> {
  const wanted = labels.map(splitPair);
  const exact = Object.fromEntries(wanted.filter(([, value]) => value !== undefined)) as Record<string, string>;
  return (await runtime.list({ labels: exact })).filter((box) =>
    wanted.every(([key, value]) => Object.hasOwn(box.labels, key) && (value ?? box.labels[key]) === box.labels[key]),
  );
}

/** Acts on each name, whatever becomes of the others, and prints what `act` returns in their order. */
export async function forEachName(names: string[], act: (name: string) => Promise<string | null>): Promise<number> {
  let status = 0;
  const lines = await mapLimited(names, BOXES_AT_ONCE, (name) =>
    act(name).catch((error) => {
      reportFailure(error);
      status = OWN_FAILURE;
      return null;
    }),
  );
  for (const line of lines) if (line !== null) printLine(line);
  return status;
}

/** For commands that do one thing to each box named, and print its name. */
export function forEachBox(names: string[], act: (box: Box) => Promise<void>): Promise<number> {
  return withRuntime((runtime) =>
    forEachName(names, async (name) => {
      await act(await findBox(runtime, name));
      return name;
    }),
  );
}
