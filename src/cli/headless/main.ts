// `holdfast agent` and `holdfast-agent`. Its exit statuses are CodeWhale's, not those of the other commands.
import { constants } from "node:os";
import { SecretMask } from "../../agent/mask.ts";
import { HoldfastError } from "../../api/errors.ts";
import { ignore, within } from "../../support/async.ts";
import type { Command } from "../command.ts";
import { describeFailure, flush, print, printJson, printVersion, reportFailure, standard } from "../report.ts";
import { exec } from "./exec.ts";
import { type Format, help, type Launch, readLaunch, SYNTAX } from "./flags.ts";
import { printSessions } from "./sessions.ts";
import { printEvent } from "./stream-json.ts";

const BAD_USAGE = 2;
// `timeout` and npm pass one signal on twice. Only a later one means that the sender will not wait.
const ECHO_MS = 1000;
// Whoever sent a signal may have stopped reading too.
const LAST_FLUSH_MS = 5000;

/** Every way out passes through here, so that stdout is flushed and its last line says how the run ended. */
class Ending {
  readonly #format: Format;
  readonly #interruption = new AbortController();
  #signalled: { status: number; at: number } | undefined;
  #isLeaving = false;
  mask = new SecretMask([]);

  constructor({ format }: Launch) {
    this.#format = format;
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(name, () => this.#onSignal(name));
    // Nobody would see the rest.
    standard("stdout").on("error", () => this.#interrupt());
    process.on("uncaughtException", (error) => void this.fail(error));
  }

  get signal(): AbortSignal {
    return this.#interruption.signal;
  }

  fail(error: unknown): Promise<never> {
    const message = this.mask.text(describeFailure(error));
    if (this.#format === "stream-json" && !this.#isLeaving) printEvent("error", { error: message });
    if (this.#format === "json" && !this.#isLeaving) printJson({ success: false, status: "failed", error: message });
    reportFailure(message);
    return this.leave(1);
  }

  async leave(status: number): Promise<never> {
    this.#isLeaving = true;
    const flushed = flush().then(
      () => status,
      (error) => {
        reportFailure(error);
        return 1;
      },
    );
    const flushedStatus = await (this.#signalled ? within(LAST_FLUSH_MS, flushed) : flushed);
    process.exit(this.#signalled?.status ?? flushedStatus);
  }

  #interrupt(): void {
    this.#interruption.abort(new HoldfastError("closed", "The run was interrupted."));
  }

  #onSignal(name: keyof typeof constants.signals): void {
    const isInsistent = this.#signalled && Date.now() - this.#signalled.at > ECHO_MS;
    this.#signalled ??= { status: 128 + constants.signals[name], at: Date.now() };
    this.#interrupt();
    if (this.#isLeaving) void this.leave(1);
    else if (isInsistent) void this.fail(this.signal.reason);
  }
}

async function runOther(launch: Launch): Promise<number> {
  if (launch.command === "help") print(help());
  if (launch.command === "version") printVersion();
  if (launch.command === "sessions") await printSessions(launch.format === "json");
  return 0;
}

/** Runs one command line, and ends the process with its status. */
export async function main(args: string[]): Promise<never> {
  let launch: Launch;
  try {
    launch = readLaunch(args);
  } catch (error) {
    reportFailure(error);
    await flush().catch(ignore);
    process.exit(BAD_USAGE);
  }
  // This overwrites the arguments that `ps` and /proc show.
  if (launch.flags["api-key"] !== undefined) process.title = "holdfast-agent";
  const ending = new Ending(launch);
  const running =
    launch.command === "exec" ? exec(launch, ending.signal, (mask) => (ending.mask = mask)) : runOther(launch);
  return running.then(
    (status) => ending.leave(status),
    (error) => ending.fail(error),
  );
}

export const command: Command = { ...SYNTAX, help, run: (_name, args) => main(args) };
