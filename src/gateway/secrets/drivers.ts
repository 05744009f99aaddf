// Programs on the gateway's machine that turn a reference into a secret's value.
import { isUtf8 } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { HoldfastError } from "../../api/errors.ts";
import { abortable, deferred } from "../../support/async.ts";
import { errorCode, unless } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { printable } from "../../support/text.ts";
import { checkReference } from "./reference.ts";

export { checkPrefix, checkReference, isUnderPrefix } from "./reference.ts";

const TIMEOUT_MS = 30_000;
const MAX_VALUE_BYTES = 64 * 1024;
const MAX_STDERR_BYTES = 2048;
/** For each driver. A round of polling must neither flood the machine nor meet the vault's rate limit. */
const MAX_RUNNING = 4;
const MAX_WAITING = 4096;

export interface SecretDriver {
  /**
   * Rejects with the signal's reason, or with a HoldfastError whose message is fit for an org's members. Its `cause`
   * has the end of the program's stderr, which is for the operator alone.
   */
  read(reference: string, signal: AbortSignal): Promise<string>;
}

/** `op` is found on the gateway's PATH, and signs in by its environment, as with OP_SERVICE_ACCOUNT_TOKEN. */
export function opDriver(): SecretDriver {
  return new ProgramDriver({
    name: "op",
    program: "op",
    argsFor: (reference) => ["read", "--no-newline", `op://${reference}`],
    valueIn: (output) => output,
  });
}

/** The program is given the reference as its one argument, and prints the value. */
export function commandDriver(program: string): SecretDriver {
  return new ProgramDriver({
    name: "command",
    program,
    argsFor: (reference) => [reference],
    valueIn: (output) => output.replace(/\r?\n$/, ""),
  });
}

interface Recipe {
  name: string;
  program: string;
  argsFor(reference: string): string[];
  valueIn(output: string): string;
}

class ProgramDriver implements SecretDriver {
  readonly #recipe: Recipe;
  /** What starts each read that waits for its turn, oldest first. */
  readonly #waiting = new Set<() => void>();
  #running = 0;

  constructor(recipe: Recipe) {
    this.#recipe = recipe;
  }

  async read(reference: string, signal: AbortSignal): Promise<string> {
    const args = this.#recipe.argsFor(checkReference(reference));
    if (this.#running < MAX_RUNNING) this.#running++;
    else await this.#turn(signal);
    try {
      signal.throwIfAborted();
      return await this.#run(args, signal);
    } finally {
      this.#passTurn();
    }
  }

  async #turn(signal: AbortSignal): Promise<void> {
    if (this.#waiting.size >= MAX_WAITING) {
      const message = `The "${this.#recipe.name}" secret driver has ${MAX_WAITING} reads waiting. Try again later.`;
      throw new HoldfastError("limit_exceeded", message);
    }
    const { promise, resolve } = deferred<void>();
    this.#waiting.add(resolve);
    try {
      await abortable(promise, signal);
    } catch (error) {
      // Its turn may have come in the same instant.
      if (!this.#waiting.delete(resolve)) this.#passTurn();
      throw error;
    }
  }

  #passTurn(): void {
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      next();
    } else this.#running--;
  }

  async #run(args: string[], signal: AbortSignal): Promise<string> {
    const { name, program, valueIn } = this.#recipe;
    const outcome = deferred<string>();
    const stdout = new Gathered();
    let stderr = Buffer.alloc(0);
    const failure = (what: string, cause: unknown = new Error(printable(stderr.toString().trim()))) =>
      new HoldfastError(
        "unavailable",
        `The "${name}" secret driver ${what}. Check the reference, or ask the gateway's operator to check the driver.`,
        { cause },
      );
    const fail = (what: string) => outcome.reject(failure(what));
    const notStarted = (error: unknown) => failure(`could not be started (${errorCode(error)})`, error);
    const tooLong = `printed more than ${MAX_VALUE_BYTES / 1024} KiB`;

    let child: ChildProcess;
    try {
      child = start(program, args);
    } catch (error) {
      throw notStarted(error);
    }
    const timer = setTimeout(fail, TIMEOUT_MS, `did not finish in ${TIMEOUT_MS / 1000} s`);
    child.on("error", (error) => outcome.reject(notStarted(error)));
    child.stdout?.on("data", (bytes: Buffer) => {
      // With room for a line ending that is not part of the value.
      if (stdout.length + bytes.length > MAX_VALUE_BYTES + 2) fail(tooLong);
      else stdout.add(bytes);
    });
    child.stderr?.on("data", (bytes: Buffer) => {
      stderr = Buffer.concat([stderr, bytes]).subarray(-MAX_STDERR_BYTES);
    });
    child.on("close", (status, signalName) => {
      const value = valueIn(stdout.bytes.toString());
      if (status !== 0) fail(signalName ? `was ended by ${signalName}` : `exited with status ${status}`);
      else if (!isUtf8(stdout.bytes) || value.includes("\0")) fail("printed something that is not text");
      else if (Buffer.byteLength(value) > MAX_VALUE_BYTES) fail(tooLong);
      else if (value === "") fail("exited with status 0, but printed nothing");
      else outcome.resolve(value);
    });
    try {
      return await abortable(outcome.promise, signal);
    } catch (error) {
      const { pid } = child;
      if (pid !== undefined) unless(["ESRCH", "EPERM"], () => process.kill(-pid, "SIGKILL"));
      throw error;
    } finally {
      clearTimeout(timer);
      // A process that has left the group may still hold them open.
      child.stdout?.destroy();
      child.stderr?.destroy();
    }
  }
}

/** Detached, it has a process group of its own, and no terminal to ask for a password on. */
function start(program: string, args: string[]): ChildProcess {
  return spawn(program, args, { detached: true, stdio: ["ignore", "pipe", "pipe"] });
}
