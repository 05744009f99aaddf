import type { Duplex } from "node:stream";
import type { RunResult } from "../api/errors.ts";
import type { ImageInfo } from "../api/images.ts";
import type { BoxStats } from "../api/limits.ts";
import type { NetworkEvent } from "../api/network.ts";
import type { PolicyDocument } from "../api/policy.ts";
import type { ApplyOptions, ApplyResult, Diff, DiffOptions } from "../api/review.ts";
import type {
  Abortable,
  BoxInfo,
  ExecOptions,
  Files,
  ForkOptions,
  Output,
  Process,
  ProcessInfo,
  RunOptions,
  SnapshotOptions,
  StopOptions,
} from "../api/types.ts";
import { checked, collect } from "../keeper/collect.ts";
import { BoxFiles, type SessionLease } from "../keeper/files/files.ts";
import { openFiles } from "../keeper/files/session.ts";
import { BoxPaused, type Command } from "../keeper/messages.ts";
import { KeeperProcess, type ProcessRequest } from "../keeper/process.ts";
import { MAIN_PROCESS_ID, Pacing, Program } from "../keeper/protocol.ts";
import { SIGKILL, signalNumber } from "../keeper/signals.ts";
import { abortable, within } from "../support/async.ts";
import { errorCode, invalid } from "../support/failures.ts";
import { randomId } from "../support/text.ts";
import type { Backend, BootOptions, Named } from "./backend.ts";
import { Binding } from "./binding.ts";
import { loadReviewing } from "./bundles/load.ts";
import * as check from "./check.ts";
import { isUp, notRunningError, pausedError, stoppingError, unknownError } from "./describe.ts";
import { forkRequests, startAll } from "./forks.ts";
import { listeningPorts } from "./listeners.ts";
import { ANSWER_PATIENCE_MS, nullIfEnding, nullIfLost } from "./lookout.ts";
import * as network from "./network/options.ts";
import { APPLY_OPTIONS, DIFF_OPTIONS } from "./review/options.ts";
import { FORK_OPTIONS, SNAPSHOT_OPTIONS } from "./spec.ts";
import { duration } from "./terms.ts";

const DEFAULT_GRACE_MS = 10_000;

const ABORTABLE = { signal: check.signal };
const FOLLOW_OPTIONS = { ...ABORTABLE, follow: check.flag };
const STOP_OPTIONS = { ...ABORTABLE, graceMs: check.graceMs };
const COMMAND_OPTIONS = {
  ...ABORTABLE,
  cwd: check.text,
  env: check.pairs,
  user: check.user,
  tty: check.terminal,
  timeoutMs: check.timeoutMs,
};
const EXEC_OPTIONS = { ...COMMAND_OPTIONS, stdin: check.flag };
const RUN_OPTIONS = { ...COMMAND_OPTIONS, ...check.COLLECT_OPTIONS };

/**
 * A handle on one box. It binds to the generation that it first sees running. Its own `stop()` unbinds it, as
 * does a gateway's for idleness. Any other end spends it, so that work never goes on unawares in a box that has lost its
 * processes.
 */
export class Box implements AsyncDisposable {
  readonly id: string;
  readonly name: string;
  /** These work whether or not the box is running, and never run its command. */
  readonly files: Files;

  readonly #backend: () => Backend;
  readonly #ref: Named;
  readonly #boot: BootOptions;
  readonly #attached = new Set<KeeperProcess>();
  readonly #binding: Binding;

  /** @internal `backend` throws once the runtime has closed. */
  constructor(backend: () => Backend, ref: Named, boot: BootOptions, seen?: BoxInfo) {
    this.id = ref.id;
    this.name = ref.name;
    const { cwd, sharedFolders } = backend().traitsOf(ref);
    this.files = new BoxFiles(cwd, sharedFolders, () => this.#leaseFiles());
    this.#backend = backend;
    this.#ref = ref;
    this.#boot = boot;
    this.#binding = new Binding(backend, ref, boot, seen);
  }

  async info(): Promise<BoxInfo> {
    return this.#binding.look();
  }

  /** Boots the box and runs its main command. A box that is running is left as it is. */
  async start(options: Abortable = {}): Promise<void> {
    const { signal } = check.checkOptions(options, ABORTABLE);
    signal?.throwIfAborted();
    await abortable(this.#binding.start(), signal);
  }

  /** @internal Boots even a stopped box without running its command, so that it can be attached to first. */
  async prepare(): Promise<void> {
    await this.#backend().prepare(this.#ref, this.#boot);
  }

  /** TERM, then KILL after the grace period. The box's files are kept. Stopping a stopped box succeeds. */
  async stop(options: StopOptions = {}): Promise<void> {
    const { graceMs = DEFAULT_GRACE_MS, signal } = check.checkOptions(options, STOP_OPTIONS);
    await this.#stopping(signal, () => this.#binding.stop(graceMs));
  }

  async restart(options: StopOptions = {}): Promise<void> {
    const { graceMs = DEFAULT_GRACE_MS, signal } = check.checkOptions(options, STOP_OPTIONS);
    await this.#binding.lookIfBound("restart");
    await this.#stopping(signal, () => this.#binding.restart(graceMs));
  }

  /** Signals the main command. SIGKILL, the default, ends the whole box at once. */
  async kill(signal: string | number = "SIGKILL"): Promise<void> {
    const number = signalNumber(signal);
    const info = await this.info();
    if (info.status === "created" || info.status === "stopped") throw notRunningError("kill", info);
    if (number === SIGKILL) return this.#backend().kill(this.#ref);
    if (info.status === "unknown") throw unknownError(this.name, info.problem);
    const connection = await this.#backend().route(this.#ref, info.generation).connect();
    await connection?.signal(MAIN_PROCESS_ID, number).catch(nullIfLost);
  }

  /**
   * Resolves once nothing in the box runs, and it stays so until someone resumes it. Its files and output can be reached
   * meanwhile, and its timeouts go on counting.
   */
  async pause(): Promise<void> {
    await this.#setPaused("pause", true);
  }

  /** Lets a paused box go on. One that is running is left as it is. */
  async resume(): Promise<void> {
    await this.#setPaused("resume", false);
  }

  /** What a running or paused box uses. */
  async stats(): Promise<BoxStats> {
    const generation = await this.#generationFor("measure");
    const keeper = await this.#backend().route(this.#ref, generation).connect();
    const stats = await keeper?.stats().catch(nullIfEnding);
    if (!stats) throw stoppingError(this.name, "measure");
    return stats;
  }

  /** On a gateway: puts its expiry off by this long, in ms or as a text such as "2h". */
  async extend(by: number | string): Promise<BoxInfo> {
    return this.#backend().changeTerms(this.#ref, { extendMs: duration(by, "The extension") });
  }

  /** On a gateway: lets the org's other members use it, or takes that back. */
  async share(shared = true): Promise<BoxInfo> {
    return this.#backend().changeTerms(this.#ref, { shared: check.flag(shared, "shared") });
  }

  /** Resolves when the box has stopped. One that has not started yet is waited for too. */
  async wait(options: Abortable = {}): Promise<BoxInfo> {
    const { signal } = check.checkOptions(options, ABORTABLE);
    this.#followUnread();
    return this.#backend().wait(this.#ref, signal);
  }

  /** Deletes the box and its files. One that is running needs `force`. */
  async remove(options: { force?: boolean } = {}): Promise<void> {
    const { force = false } = check.checkOptions(options, { force: check.flag });
    await this.#binding.remove(force);
  }

  /**
   * Joins the main command, or the process with that id. Before the start, it prepares the box and misses nothing.
   * Later it follows: it gets the kept tail, is told of gaps, and never slows the process.
   */
  async attach(processId: string = MAIN_PROCESS_ID, options: Abortable = {}): Promise<Process> {
    const { signal } = check.checkOptions(options, ABORTABLE);
    if (Buffer.byteLength(check.text(processId, "A process id")) > 64) throw invalid("That is not a process id.");
    const isMain = processId === MAIN_PROCESS_ID;
    const info = await this.info();
    const unstarted = info.status === "created" || info.reason === "boot_failed";
    if (!isUp(info) && !(isMain && unstarted)) throw notRunningError("attach to", info);

    const generation = unstarted ? await this.#backend().prepare(this.#ref, this.#boot) : info.generation;
    const pacing = isMain ? Pacing.pacedIfUnstarted : Pacing.following;
    const process = this.#open(generation, { id: processId, pacing, tty: isMain && info.tty });
    if (!(await opened(process, signal)) && !isMain) throw notRunningError("attach to", await this.info());
    return process;
  }

  /**
   * The main command's kept output, from this generation or the last. With `follow`, also what comes until it ends,
   * or until `signal` aborts.
   */
  async logs(options: Abortable & { follow?: boolean } = {}): Promise<Output> {
    return this.outputOf(MAIN_PROCESS_ID, check.checkOptions(options, FOLLOW_OPTIONS));
  }

  /** @internal Like `logs`, for any process. It can be read again afterwards. */
  async outputOf(id: string, { follow, signal }: Abortable & { follow?: boolean }): Promise<Process> {
    const info = await this.info();
    if (info.status === "unknown") throw unknownError(this.name, info.problem);
    const pacing = follow ? Pacing.following : Pacing.snapshot;
    const output = this.#open(info.generation, { id, pacing, tty: id === MAIN_PROCESS_ID && info.tty, keeps: true });
    await opened(output, signal);
    abortable(output.settled, signal).catch(() => output.detach());
    return output;
  }

  /** Starts a command. A box with no `cmd` of its own is booted for it. The command outlives this client. */
  async exec(command: readonly string[], options: ExecOptions = {}): Promise<Process> {
    return this.#exec(check.command(command), check.checkOptions(options, EXEC_OPTIONS));
  }

  /** @internal Starts a command that nobody watches, and resolves to its id. */
  async launch(command: readonly string[], options: ExecOptions): Promise<string> {
    const process = await this.#exec(check.command(command), {
      ...check.checkOptions(options, EXEC_OPTIONS),
      keeps: true,
    });
    process.detach();
    return process.id;
  }

  /** Runs a command to its end, and collects its output as text. */
  async run(command: readonly string[], options: RunOptions = {}): Promise<RunResult> {
    const [argv, request] = [check.command(command), check.checkOptions(options, RUN_OPTIONS)];
    const process = await this.#exec(argv, { ...request, stdin: request.input !== undefined });
    return checked(await collect(process, request), argv[0], request);
  }

  /** The main command and the execs that are running. */
  async processes(): Promise<ProcessInfo[]> {
    const info = await this.info();
    if (info.status === "unknown") throw unknownError(this.name, info.problem);
    if (!isUp(info)) return [];
    const connection = await this.#backend().route(this.#ref, info.generation).connect();
    const listed = connection && (await within(ANSWER_PATIENCE_MS, connection.processes().catch(nullIfLost)));
    if (listed === undefined) throw unknownError(this.name, "Its keeper does not answer.");
    return listed ?? [];
  }

  /** Connects to a TCP port on the box's own localhost. */
  async dial(port: number, options: Abortable = {}): Promise<Duplex> {
    const { signal } = check.checkOptions(options, ABORTABLE);
    check.port(port, "The port");
    const command = await this.#backend().workerFor(this.#ref, Program.dial, [String(port)]);
    const info = await this.info();
    if (info.status !== "running") throw notRunningError("connect to", info);
    const { connectThrough } = await import("../keeper/dial.ts");
    const route = this.#backend().route(this.#ref, info.generation);
    return connectThrough(new KeeperProcess(route, { id: randomId(), pacing: Pacing.paced, command }), port, signal);
  }

  /** @internal `exec`, for one of the keeper's own programs or for a command that is tethered to its client. */
  async spawn(argv: string[], options: ExecOptions, how: Partial<Command>): Promise<Process> {
    return this.#exec(argv, check.checkOptions(options, EXEC_OPTIONS), how);
  }

  /** @internal None unless the box is up. */
  async listeningPorts(): Promise<number[]> {
    const info = await this.info();
    if (!isUp(info)) return [];
    const [route, command] = [this.#backend().route(this.#ref, info.generation), await this.#filesWorker()];
    return listeningPorts(() => openFiles(route, command));
  }

  /**
   * Replaces the box's policy, and what `allow`, `allowInternet` and presets allowed. It is in force when this resolves,
   * and only the connections that it does not allow have been closed. A policy that is refused changes nothing.
   */
  async setPolicy(policy: string | PolicyDocument): Promise<void> {
    await this.#backend().changeNetwork(this.#ref, { policy: network.policy(policy, "The policy") });
  }

  /** Lets any program reach these too: `HOST[:PORT]`, on 80 and 443 unless told. It is in force when this resolves. */
  async allow(hosts: string | readonly string[]): Promise<void> {
    await this.#backend().changeNetwork(this.#ref, { allow: network.hosts([hosts].flat(), "The hosts") });
  }

  /**
   * The box's network decisions: those that are kept, and then new ones until it has stopped or `signal` aborts. With
   * `follow: false`, only those that are kept.
   */
  events(options: Abortable & { follow?: boolean } = {}): AsyncGenerator<NetworkEvent> {
    const { follow = true, signal } = check.checkOptions(options, FOLLOW_OPTIONS);
    return this.#backend().events(this.#ref, follow, signal);
  }

  /**
   * Saves the box's files, less its mounts, as an image. It is frozen while its changes are read. An image with no
   * name is known by its digest, and lasts until the next prune.
   */
  async snapshot(name?: string, options: SnapshotOptions = {}): Promise<ImageInfo> {
    const wanted = name === undefined ? null : check.text(name, "The image's name");
    return this.#backend().contents.snapshot(this.#ref, wanted, check.checkOptions(options, SNAPSHOT_OPTIONS));
  }

  /** Starts a new box with this one's files and settings. Processes are not copied: its main command starts afresh. */
  async fork(options: ForkOptions = {}): Promise<Box> {
    return (await this.forks(1, options))[0] as Box;
  }

  /** Starts that many, all from one moment's files, or none. A `name` gets "-1", "-2" and so on, if there are several. */
  async forks(count: number, options: ForkOptions = {}): Promise<Box[]> {
    const request = check.checkOptions(options, FORK_OPTIONS);
    const refs = await this.#backend().contents.fork(this.#ref, forkRequests(count, request), request.signal);
    const forks = refs.map((ref) => new Box(this.#backend, ref, {}));
    return request.start === false ? forks : startAll(forks);
  }

  /** What the box has changed in its mounts for review. */
  async diff(options: DiffOptions = {}): Promise<Diff> {
    return this.#backend().contents.diff(this.#ref, check.checkOptions(options, DIFF_OPTIONS));
  }

  /** Writes those changes to the real folders. If a real path has changed meanwhile, it throws and writes nothing. */
  async apply(options: ApplyOptions = {}): Promise<ApplyResult> {
    return this.#backend().contents.apply(this.#ref, check.checkOptions(options, APPLY_OPTIONS));
  }

  /**
   * @internal What has changed in an absolute `folder`, as a patch for `git apply` there. `origin` is a running box of
   * the same image and user, in which nothing has been done.
   */
  async patchAgainst(origin: Box, folder: string, options: Abortable = {}): Promise<Buffer> {
    const { signal } = check.checkOptions(options, ABORTABLE);
    return (await loadReviewing()).patchAgainst({
      folder: check.text(folder, "The folder"),
      leaseBox: () => this.#leaseFiles(),
      leaseOrigin: () => origin.#leaseFiles(),
      execInOrigin: (command, how) => origin.exec(command, how),
      signal,
    });
  }

  /** Stops the box if it would end with this process anyway. A detached box is left running. */
  async [Symbol.asyncDispose](): Promise<void> {
    try {
      await this.#stopping(undefined, () => this.#binding.release());
    } catch (error) {
      if (errorCode(error) !== "closed") throw error;
    }
  }

  #filesWorker(): Promise<Command> {
    return this.#backend().workerFor(this.#ref, Program.files, ["files"]);
  }

  /** For the requests that only a box that is up can answer. */
  async #generationFor(verb: string): Promise<number> {
    const info = await this.info();
    if (!isUp(info)) throw notRunningError(verb, info);
    return info.generation;
  }

  async #setPaused(verb: string, paused: boolean): Promise<void> {
    const generation = await this.#generationFor(verb);
    if (!(await this.#backend().setPaused(this.#ref, generation, paused))) throw stoppingError(this.name, verb);
  }

  async #stopping(signal: AbortSignal | undefined, work: () => Promise<void>): Promise<void> {
    signal?.throwIfAborted();
    this.#followUnread();
    await abortable(work(), signal);
  }

  #followUnread(): void {
    for (const process of this.#attached) process.followUnread();
  }

  #open(generation: number, request: ProcessRequest): KeeperProcess {
    const process = new KeeperProcess(this.#backend().route(this.#ref, generation), request);
    this.#attached.add(process);
    void process.settled.then(() => this.#attached.delete(process));
    return process;
  }

  async #exec(
    argv: string[],
    request: check.Checked<typeof EXEC_OPTIONS> & { keeps?: true },
    how?: Partial<Command>,
  ): Promise<Process> {
    const { signal, keeps } = request;
    signal?.throwIfAborted();
    const generation = this.#binding.generation ?? (await abortable(this.#binding.bindForExec(), signal));
    const command = { ...(await abortable(this.#backend().commandFor(this.#ref, argv, request), signal)), ...how };
    const process = this.#open(generation, { id: randomId(), pacing: Pacing.paced, command, keeps });
    try {
      if (await opened(process, signal)) return process;
    } catch (error) {
      if (error instanceof BoxPaused) throw pausedError(this.name, "exec in");
      if (errorCode(error) !== "not_running") throw error;
    }
    await this.#binding.unbindForExec(generation);
    return this.#exec(argv, request, how);
  }

  async #leaseFiles(): Promise<SessionLease> {
    const command = await this.#filesWorker();
    const { route, release } = await this.#backend().leaseFiles(this.#ref);
    const session = openFiles(route, command);
    return {
      session,
      release() {
        session.close();
        return release();
      },
    };
  }
}

/** An abort lets go of the process, which runs on. */
async function opened(process: KeeperProcess, signal: AbortSignal | undefined): Promise<boolean> {
  try {
    return await abortable(process.opened, signal);
  } catch (error) {
    process.detach();
    throw error;
  }
}
