// Reads the `state` file that a box's keeper writes. docs/storage.md has the format.

import { closeSync, openSync, readSync } from "node:fs";
import { HoldfastError } from "../../../api/errors.ts";
import type { StreamName } from "../../../api/types.ts";
import { exitStatus, stopReason, timeOf } from "../../../keeper/messages.ts";
import type { Tail } from "../../../keeper/process.ts";
import { RING_BYTES } from "../../../keeper/protocol.ts";
import { explained, unless } from "../../../support/failures.ts";
import { bootId } from "../../../support/machine.ts";
import { type Format, fits, maybe, parseStored } from "../../../support/stored.ts";
import { quoted } from "../../../support/text.ts";
import type { Ending, Observation } from "../../driver.ts";
import { explainFault } from "../vm/faults.ts";

const HEADER_BYTES = 512;
// A read can cross the keeper's one write, but not twice running.
const READ_TRIES = 3;

type Span = [start: number, end: number];
type End = { reason: number; code: number; signal: number; timedOut: boolean; startedAt: number; finishedAt: number };

interface Header {
  generation: number;
  bootId: string;
  pid?: number;
  exited?: End;
  end?: End;
  output?: [Span, Span];
  fault?: [kind: number, status: number];
}

const END = maybe({ reason: "number", code: "number", signal: "number", startedAt: "number", finishedAt: "number" });
const FORMAT: Format = {
  version: 1,
  form: {
    generation: "number",
    bootId: "string",
    pid: maybe("number"),
    exited: END,
    end: END,
    output: maybe((spans) => fits(spans, [["number"]]) && (spans as Span[]).length === 2),
    fault: maybe(["number"]),
  },
};

function readAt(fd: number, position: number, count: number): Buffer {
  const bytes = Buffer.allocUnsafe(count);
  return bytes.subarray(0, readSync(fd, bytes, 0, count, position));
}

function readHeader(fd: number, path: string): Header | undefined {
  for (let tries = 0; tries < READ_TRIES; tries++) {
    const bytes = readAt(fd, 0, HEADER_BYTES);
    if (!bytes[0]) return undefined; // only reserved so far
    const header = parseStored<Header>(bytes.toString(), quoted(path), FORMAT);
    if (header) return header;
  }
  throw new HoldfastError(
    "corrupt",
    `${quoted(path)} is damaged. If the box is not running, delete that file: the box's own files are kept.`,
  );
}

function withHeader<T>(folder: string, use: (header: Header, fd: number) => T): T | undefined {
  const path = `${folder}/state`;
  let fd: number | undefined;
  try {
    fd = unless(["ENOENT"], () => openSync(path, "r"));
    if (fd === undefined) return undefined;
    const header = readHeader(fd, path);
    return header && use(header, fd);
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

function endingOf({ reason, code, signal, timedOut, startedAt, finishedAt }: End): Ending {
  const times = { startedAt: timeOf(startedAt), finishedAt: timeOf(finishedAt) };
  return { reason: stopReason(reason) ?? "killed", exit: exitStatus(code, signal, timedOut), ...times };
}

function toObservation(folder: string, header: Header): Observation {
  const { generation, exited, end, fault, pid = 0, bootId: bootedIn } = header;
  if (end)
    return { generation, ending: { ...endingOf(end), ...(fault && { problem: explainFault(folder, ...fault) }) } };
  if (bootedIn === bootId())
    return { generation, ending: null, pid: pid || null, ...(exited && { exited: endingOf(exited) }) };
  return { generation, ending: { reason: "lost", exit: null, startedAt: null, finishedAt: null } };
}

export function readObservation(folder: string): Observation | null {
  return withHeader(folder, (header) => toObservation(folder, header)) ?? null;
}

export function readLastOutput(folder: string, generation: number): Record<StreamName, Tail> | undefined {
  return withHeader(folder, (header, fd) => {
    if (header.generation !== generation || !header.output) return undefined;
    let position = HEADER_BYTES;
    const next = ([start, end]: Span): Tail => {
      const bytes = readAt(fd, position, Math.max(0, Math.min(end - start, RING_BYTES)));
      position += bytes.length;
      return { start, bytes };
    };
    return { stdout: next(header.output[0]), stderr: next(header.output[1]) };
  });
}
