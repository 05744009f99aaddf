// The oracle of one box: what was acknowledged of it, what was done to it, and whether an outcome follows from those.
import { setTimeout } from "node:timers/promises";
import { Pattern, Reading } from "./pattern.js";
import { Broken } from "./report.js";

const KILLED = 137;
const MAX_FILE_BYTES = 200_000;
// What a call may say when its keeper is killed under it.
const OF_A_KILLED_KEEPER = ["spent", "not_running", "boot_failed", "unavailable", "io"];
// Through a gateway that is killed, these cannot be repeated safely.
const UNREPEATABLE = /^(box (start|restart|stop|pause|resume)|files|runtime run)/;
const EXITS = "every acknowledged exit code is present";
const WRITES = "every acknowledged write is present";

export class Life {
  /** Only once its creation has been acknowledged. */
  id;
  /** The task of a job that has started, and whether a client has been told its exit code. */
  ending;
  goesByItself = false;
  mayBeGone = false;
  hasVolume = false;
  #world;
  #files = new Map();
  #before;

  constructor(world, name, random) {
    this.#world = world;
    this.#before = { ...world.blows };
    this.name = name;
    this.random = random;
    this.client = world.clients.pick(random);
  }

  /** The id of a box that `runtime.run` makes is never told, so any keeper's that is not known may be its. */
  get #keepersKilled() {
    const { blows, harmed } = this.#world;
    return this.id ? (harmed.get(this.id) ?? 0) : blows.unknownKeepers - this.#before.unknownKeepers;
  }

  get #gatewaysKilled() {
    return this.#world.blows.gateways - this.#before.gateways + (this.#before.isGatewayDown ? 1 : 0);
  }

  call(action, ...args) {
    return this.client.call(action, this.name, ...args);
  }

  async create(options) {
    this.id = await this.call("create", options);
    this.#world.harmed.set(this.id, 0);
  }

  /** Goes on with a fresh handle, in any runtime. Resolves to whether the box is there. */
  async handOver() {
    await this.leave();
    this.client = this.#world.clients.pick(this.random);
    return !!(await this.call("get"));
  }

  leave() {
    return this.call("forget").catch((error) => this.excuse(error));
  }

  /** Throws unless a kill explains that failure. */
  excuse(error) {
    const { code, step } = error;
    const wasSwept = code === "not_found" && (this.goesByItself || this.mayBeGone);
    const isOfKeeper = this.#keepersKilled > 0 && (wasSwept || OF_A_KILLED_KEEPER.includes(code));
    const isOfGateway = this.#gatewaysKilled > 0 && code === "unavailable" && UNREPEATABLE.test(step);
    if (code !== "killed" && !isOfKeeper && !isOfGateway) throw error;
    if (code !== "killed") this.#world.report.count("refused after a kill", code);
  }

  /** For work that has to succeed once the kills let it. Each kill excuses the try that it hits, and the next. */
  async insist(work) {
    for (let refusals = 0; ; ) {
      try {
        return await work(await this.handOver());
      } catch (error) {
        this.excuse(error);
        if (error.code !== "killed" && ++refusals > 2 * (this.#keepersKilled + this.#gatewaysKilled)) throw error;
      }
    }
  }

  /** A command that prints at most that many bytes, and exits with a code that no kill gives. */
  task(mostBytes, bursts) {
    const [pattern, exitCode] = [new Pattern(this.random, mostBytes), this.random.below(100)];
    return { pattern, exitCode, cmd: ["sh", "-c", `${pattern.script(bursts)}; exit ${exitCode}`] };
  }

  /** Returns whether the task ran to its end. */
  checkExit(task, { exitCode }) {
    if (exitCode === KILLED && this.#keepersKilled > 0) return false;
    if (exitCode !== task.exitCode) throw new Broken(EXITS, `${exitCode} in place of ${task.exitCode}`);
    this.#world.report.count("checked", "exit codes");
    return true;
  }

  checkResult(task, result) {
    // It says that there is a gap, but not where.
    if (result.truncated && this.#keepersKilled > 0) return void this.checkExit(task, result);
    const reading = new Reading(task.pattern, { isPaced: true });
    reading.take(Buffer.from(result.stdout));
    if (this.checkExit(task, result)) reading.finish();
  }

  async run(mostBytes = 20_000) {
    const task = this.task(mostBytes);
    this.checkResult(task, await this.call("box", "run", task.cmd));
  }

  /** Reads what is being watched to its end, now and then too slowly. Resolves to whether the task ran to its own. */
  async read(task, { isPaced, isSlow = false }) {
    const reading = new Reading(task.pattern, { isPaced });
    for (let isOpen = true; isOpen; ) {
      const { missed, bytes } = await this.call("read");
      reading.skip(missed, { wasKeeperKilled: this.#keepersKilled > 0 });
      if (bytes) reading.take(bytes);
      isOpen = !!bytes;
      if (isSlow && this.random.oneIn(16)) await setTimeout(this.random.below(400));
    }
    const isWhole = this.checkExit(task, await this.call("exit"));
    if (isWhole) reading.finish();
    this.#world.report.count("streamed, MiB", isPaced ? "paced" : "following", reading.position / 2 ** 20);
    this.#world.report.count("streamed, MiB", "in reported gaps", reading.missed / 2 ** 20);
    return isWhole;
  }

  /** Each goes to a file of its own, so one that is cut short spoils none that was acknowledged. */
  async write(folder = "/tmp") {
    const [path, bytes] = [`${folder}/${this.#files.size}`, this.random.bytes(1 + this.random.below(MAX_FILE_BYTES))];
    await this.call("files", "write", path, bytes);
    this.#files.set(path, bytes);
  }

  async checkWrites() {
    for (const [path, bytes] of this.#files) {
      const found = await this.call("files", "read", path).catch((error) => {
        throw error.code === "not_found" ? new Broken(WRITES, error.message) : error;
      });
      if (!bytes.equals(found)) throw new Broken(WRITES, `${path} has other bytes`);
    }
    this.#world.report.count("checked", "writes", this.#files.size);
  }

  async checkEnding() {
    const { task, wasTold } = this.ending;
    const info = await this.call("box", "wait");
    if (wasTold && info.exitCode !== task.exitCode)
      throw new Broken(EXITS, `it was told as ${task.exitCode}, and is now ${info.exitCode} (${info.reason})`);
    if (!this.checkExit(task, info)) return;
    await this.call("watch", "logs");
    await this.read(task, { isPaced: false });
  }
}
