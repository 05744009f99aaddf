// Writes an archive to a file, or with "-" to stdout.
import { createWriteStream, realpathSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { ignore } from "../support/async.ts";
import { explained, invalid } from "../support/failures.ts";
import { syncPath } from "../support/files.ts";
import { quoted, randomId } from "../support/text.ts";
import { standard } from "./report.ts";

const PRIVATE = 0o600;
const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

function refuseTerminal(isTerminal: boolean): void {
  if (isTerminal) throw invalid("An archive is not for a terminal. Name a file, or send it on with > or |.");
}

export function refuseTerminalOutput(file: string): void {
  refuseTerminal(file === "-" && standard("stdout").isTTY);
}

/** An earlier backup is replaced only by a whole one. A pipe or a device is written to as it is. */
async function save(archive: AsyncIterable<Buffer>, file: string, isSecret: boolean): Promise<void> {
  const { pipeline } = await import("node:stream/promises");
  if (file === "-") return pipeline(archive, standard("stdout"), { end: false });
  const before = statSync(file, { throwIfNoEntry: false });
  if (before && !before.isFile()) {
    const output = createWriteStream(file);
    const { isatty } = await import("node:tty");
    refuseTerminal(isatty(await new Promise((resolve, reject) => output.once("open", resolve).once("error", reject))));
    return pipeline(archive, output);
  }
  const path = before ? realpathSync(file) : file;
  const [draft, mode] = [`${path}.${randomId()}`, before && !isSecret ? before.mode : PRIVATE];
  const giveUp = (signal: NodeJS.Signals) => {
    rmSync(draft, { force: true });
    process.kill(process.pid, signal);
  };
  for (const signal of INTERRUPTS) process.once(signal, giveUp);
  try {
    await pipeline(archive, createWriteStream(draft, { flags: "wx", mode, flush: true }));
    renameSync(draft, path);
    // A folder that takes files may still refuse to be read.
    await syncPath(dirname(path)).catch(ignore);
  } finally {
    for (const signal of INTERRUPTS) process.off(signal, giveUp);
    rmSync(draft, { force: true });
  }
}

/** A new file is private. One that is replaced keeps its mode, unless the archive `isSecret`. */
export function saveArchive(archive: AsyncIterable<Buffer>, file: string, { isSecret = false } = {}): Promise<void> {
  return save(archive, file, isSecret).catch((error) => {
    throw explained(`write to ${file === "-" ? "stdout" : quoted(file)}`, error);
  });
}
