// What a gateway asks of a Pod's door, and not of its keeper. keeper/pod/errand.c is the twin.
import { HoldfastError } from "../../../api/errors.ts";
import type { ExitStatus, StopReason, StreamName } from "../../../api/types.ts";
import { readExit, stopReason, timeOf } from "../../../keeper/messages.ts";
import type { Tail } from "../../../keeper/process.ts";
import { failureIn, type StepFailed } from "../../../keeper/program.ts";
import { RING_BYTES } from "../../../keeper/protocol.ts";
import { FrameDecoder, protocolError, Reader, Writer } from "../../../keeper/wire.ts";
import { ignore, within } from "../../../support/async.ts";
import type { Door } from "./address.ts";
import { Port } from "./names.ts";

const Errand = { report: 1, remains: 2, probe: 3 } as const;
const ANSWER_PATIENCE_MS = 20_000;

export interface BootReport {
  /** What could not be had of a best-effort policy. */
  skipped: StepFailed[];
  /** Of the box's container, as `NAME=value`. */
  variables: string[];
  /** This gateway's own, as the Pod is to dial it. */
  callersAddress: string;
}

/** The ledger of a keeper that has gone. */
export interface PodRemains {
  reason: StopReason | null;
  exit: ExitStatus;
  startedAt: number | null;
  /** Null if the keeper was killed before it could say. */
  finishedAt: number | null;
  output: Record<StreamName, Tail>;
}

async function ask(door: Door, type: number, request = new Writer()): Promise<[Reader, localAddress: string]> {
  const socket = await door.open(Port.errands);
  const { localAddress = "" } = socket;
  const hear = async () => {
    const decoder = new FrameDecoder();
    for await (const chunk of socket) for (const { parts } of decoder.decode(chunk)) return new Reader(parts);
    return undefined;
  };
  socket.write(request.frame(0, type));
  const answer = await within(ANSWER_PATIENCE_MS, hear()).catch(ignore);
  socket.destroy();
  if (answer) return [answer, localAddress];
  throw new HoldfastError("unavailable", "Its Pod's door gave no answer.");
}

export async function askReport(door: Door): Promise<BootReport> {
  const [reader, callersAddress] = await ask(door, Errand.report);
  const [lines = "", ...variables] = reader.rest().toString().split("\0");
  return { skipped: lines.split("\n").filter(Boolean).map(failureIn), variables, callersAddress };
}

/** Null while the keeper lives. */
export async function askRemains(door: Door): Promise<PodRemains | null> {
  const [reader] = await ask(door, Errand.remains);
  if (reader.u8() !== 0) return null;
  const [reason, exit] = [stopReason(reader.u8()), readExit(reader)];
  const [startedAt, finishedAt] = [timeOf(reader.u64()), timeOf(reader.u64())];
  const tail = (): Tail => {
    const [start, bytes] = [reader.u64(), reader.blob()];
    if (bytes.length > RING_BYTES) throw protocolError("more output than it keeps");
    return { start, bytes };
  };
  return { reason, exit, startedAt, finishedAt, output: { stdout: tail(), stderr: tail() } };
}

/** Whether the Pod can connect to that place. */
export async function askProbe(door: Door, address: string, port: number, patienceMs: number): Promise<boolean> {
  const [reader] = await ask(door, Errand.probe, new Writer().blob(address).u32(port).u32(Math.ceil(patienceMs)));
  return reader.u8() !== 0;
}
