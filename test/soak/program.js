// A Node program of the soak's own, which is started again whenever it has been killed.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

const PROBED = ["--expose-gc", "--require", join(import.meta.dirname, "probe.cjs")];
const PROBE_FD = 4;
const QUIET = "no program fails, or logs an error";

export class Program extends EventEmitter {
  #report;
  #how;
  #child;
  #closed;
  #isDoomed = false;

  /** It is ready at its first message, or at the line of its log that has `readyEvent`. */
  constructor(report, how) {
    super();
    this.#report = report;
    this.#how = how;
    this.name = how.name;
  }

  get pid() {
    return this.#child.pid;
  }

  async start() {
    const { words, env, isSpared, readyEvent } = this.#how;
    this.#isDoomed = false;
    const child = spawn(process.execPath, [...(isSpared ? PROBED : []), "--", ...words], {
      env: { ...process.env, ...env },
      stdio: ["ignore", "ignore", "pipe", readyEvent ? "ignore" : "ipc", isSpared ? "pipe" : "ignore"],
      serialization: "advanced",
    });
    this.#child = child.on("message", (message) => this.emit(message === "ready" ? "ready" : "message", message));
    createInterface(child.stderr).on("line", (line) => this.#read(line));
    this.#closed = once(child, "close").then(([status, signal]) => {
      if (!this.#isDoomed) this.#report.fail(QUIET, `${this.name} ended by itself, with ${status ?? signal}`);
      this.emit("gone");
    });
    const isReady = await Promise.race([once(this, "ready"), this.#closed]);
    if (!isReady) throw new Error(`${this.name} did not start`);
    return this;
  }

  #read(line) {
    const { level = "error", event } = line.startsWith('{"') ? JSON.parse(line) : {};
    if (level === "error") this.#report.fail(QUIET, `${this.name}: ${line}`);
    if (level === "warn") this.#report.count("warnings logged", event);
    if (event && event === this.#how.readyEvent) this.emit("ready");
  }

  /** A failure shows as "gone". */
  send(message) {
    this.#child.send(message, () => {});
  }

  memory() {
    return this.#probe("SIGUSR2");
  }

  toggleDescriptor() {
    return this.#probe("SIGWINCH");
  }

  async #probe(signal) {
    this.#child.kill(signal);
    return JSON.parse(await once(this.#child.stdio[PROBE_FD], "data"));
  }

  kill() {
    this.#isDoomed = true;
    this.#child.kill("SIGKILL");
    return this.#closed;
  }
}
