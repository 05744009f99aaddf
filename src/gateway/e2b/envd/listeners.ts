// Carries a process's output to those who listen. It waits for each, so that none misses a byte, but not for a dead one.
import { HoldfastError } from "../../../api/errors.ts";
import type { ExitStatus, StreamName } from "../../../api/types.ts";
import type { KeeperProcess } from "../../../keeper/process.ts";
import { within } from "../../../support/async.ts";
import { SECOND_MS } from "../../../support/durations.ts";
import { SandboxGone } from "../failures.ts";
import { deadlineExceeded, type Rpc } from "./rpc.ts";
import type { Visit } from "./visit.ts";

// How long a listener that takes nothing may hold the process up: with others waiting on it, and alone.
const PATIENCE_IN_COMPANY_MS = 2 * SECOND_MS;
const PATIENCE_ALONE_MS = 15 * SECOND_MS;
// After that, this much more is kept for it.
const MAX_BACKLOG_BYTES = 2 * 1024 * 1024;

const SIGNAL_WORDS: Record<string, string> = { SIGKILL: "killed", SIGTERM: "terminated", SIGINT: "interrupt" };

/** In the words of E2B's daemon, which programs have come to match. */
function endOf({ exitCode, signal }: ExitStatus): object {
  const status = signal ? `signal: ${SIGNAL_WORDS[signal] ?? signal}` : `exit status ${exitCode}`;
  return { exitCode: signal ? -1 : exitCode, exited: !signal, status, ...(exitCode !== 0 && { error: status }) };
}

function fellBehind({ pid }: KeeperProcess): HoldfastError {
  const wayOut = `The command runs on: connect to the pid ${pid} again`;
  return new HoldfastError("io", `This listener stopped reading, and so has missed some of the output. ${wayOut}.`);
}

/** Gives what is awaited after each message. It resolves to false once the listener has to be given up. */
function pacerOf(rpc: Rpc, patienceMs: () => number): () => Promise<boolean> {
  let isPassedOver = false;
  return async () => {
    isPassedOver &&= rpc.backlogBytes > 0;
    const room = !isPassedOver && rpc.room()?.then(() => true);
    for (let waitedMs = SECOND_MS; room && !isPassedOver && !(await within(SECOND_MS, room)); waitedMs += SECOND_MS)
      isPassedOver = waitedMs >= patienceMs();
    return !isPassedOver || rpc.backlogBytes <= MAX_BACKLOG_BYTES;
  };
}

export class Listeners {
  /** How many each process has through this gateway. */
  readonly #counts = new Map<string, number>();

  /** Resolves to the message that tells of its end. */
  async serve(key: string, visit: Visit, rpc: Rpc, process: KeeperProcess): Promise<object> {
    rpc.begin({ event: { start: { pid: process.pid } } }, { event: { keepalive: {} } });
    const pace = pacerOf(rpc, () => (this.#count(key, 0) > 1 ? PATIENCE_IN_COMPANY_MS : PATIENCE_ALONE_MS));
    const carry = async (name: StreamName) => {
      for await (const bytes of process[name] as AsyncIterable<Buffer>) {
        // A lost link to the keeper, if it is long enough, loses its place too.
        if (process.dropped[name] > 0) throw fellBehind(process);
        rpc.send({ event: { data: { [process.tty ? "pty" : name]: bytes.toString("base64") } } });
        if (!(await pace())) throw fellBehind(process);
      }
    };
    this.#count(key, 1);
    visit.atEnd(() => this.#count(key, -1));
    await Promise.all([carry("stdout"), carry("stderr")]);

    const exit = await process.wait();
    if (exit.timedOut) throw deadlineExceeded();
    if (exit.signal && (await visit.isOver())) throw new SandboxGone(visit.sandbox.row.id);
    return { event: { end: endOf(exit) } };
  }

  #count(key: string, change: number): number {
    const count = (this.#counts.get(key) ?? 0) + change;
    if (count > 0) this.#counts.set(key, count);
    else this.#counts.delete(key);
    return count;
  }
}
