// Which generation of a box a handle is bound to, and the calls that change that. `Box` states the rules.
import type { BoxInfo } from "../api/types.ts";
import type { Backend, BootOptions, Named } from "./backend.ts";
import { isUp, notRunningError, pausedError, spentError, stoppingError, unknownError } from "./describe.ts";

export class Binding {
  readonly #backend: () => Backend;
  readonly #ref: Named;
  readonly #boot: BootOptions;
  #bound: number | undefined;
  #bindingForExec: Promise<number> | undefined;
  #hasLooked = false;
  #lastStopped = 0;
  #stopsUnderWay = 0;

  constructor(backend: () => Backend, ref: Named, boot: BootOptions, seen?: BoxInfo) {
    this.#backend = backend;
    this.#ref = ref;
    this.#boot = boot;
    if (seen) this.#notice(seen);
  }

  get generation(): number | undefined {
    return this.#bound;
  }

  async look(): Promise<BoxInfo> {
    return this.#notice(await this.#backend().inspect(this.#ref));
  }

  /** Null unless it is bound to a generation that is up. Throws if it is spent. */
  async lookIfBound(verb: string): Promise<BoxInfo | null> {
    if (this.#bound === undefined) return null;
    const info = await this.look();
    if (this.#stopsUnderWay > 0 || this.#bound === undefined) return null;
    if (info.status === "unknown") throw unknownError(this.#ref.name, info.problem);
    if (isUp(info) && info.generation === this.#bound) return info;
    if (await this.#unbindIfIdled(this.#bound)) return null;
    throw spentError(this.#ref.name, verb);
  }

  async start(): Promise<void> {
    const bound = await this.lookIfBound("start");
    if (bound?.status === "paused") throw pausedError(this.#ref.name, "start");
    if (!bound) this.#bound = await this.#backend().start(this.#ref, this.#boot);
  }

  stop(graceMs: number): Promise<void> {
    return this.#stopping(async () => {
      const stopped = await this.#backend().stop(this.#ref, graceMs);
      this.#lastStopped = stopped ?? this.#lastStopped;
      if (stopped === this.#bound) this.#bound = undefined;
    });
  }

  restart(graceMs: number): Promise<void> {
    return this.#stopping(async () => {
      this.#bound = await this.#backend().restart(this.#ref, graceMs, this.#boot);
    });
  }

  release(): Promise<void> {
    return this.#stopping(() => this.#backend().release(this.#ref));
  }

  async remove(force: boolean): Promise<void> {
    await this.#backend().remove(this.#ref, force);
    this.#bound = undefined;
  }

  /**
   * Commands that come together share one boot. Unlike `SharedCalls`, they do not share its failure, whose cause may
   * have passed before they came.
   */
  bindForExec(): Promise<number> {
    if (this.#bindingForExec) return this.#bindingForExec.catch(() => this.#bindOrBoot());
    this.#bindingForExec = this.#bindOrBoot().finally(() => {
      this.#bindingForExec = undefined;
    });
    return this.#bindingForExec;
  }

  /** For a command that found that generation ended. Throws unless it may try again. */
  async unbindForExec(generation: number): Promise<void> {
    if (await this.#unbindIfIdled(generation)) return;
    if (this.#stopsUnderWay === 0 && this.#bound === generation) throw spentError(this.#ref.name, "exec in");
    throw stoppingError(this.#ref.name, "exec in");
  }

  async #bindOrBoot(): Promise<number> {
    const { isJob } = this.#backend().traitsOf(this.#ref);
    // A new box is most likely down, a start is harmless if it is not, and through a gateway a look is a round trip.
    if (isJob || this.#hasLooked) {
      const info = await this.look();
      if (info.status === "paused" || (isJob && info.status !== "running")) throw notRunningError("exec in", info);
    }
    this.#bound ??= await this.#backend().start(this.#ref, this.#boot);
    return this.#bound;
  }

  async #unbindIfIdled(generation: number): Promise<boolean> {
    if (!(await this.#backend().wasIdled(this.#ref, generation))) return false;
    this.#lastStopped = Math.max(this.#lastStopped, generation);
    if (this.#bound === generation) this.#bound = undefined;
    return true;
  }

  #notice(info: BoxInfo): BoxInfo {
    this.#hasLooked = true;
    if (isUp(info) && info.generation > this.#lastStopped) this.#bound ??= info.generation;
    return info;
  }

  #stopping(work: () => Promise<void>): Promise<void> {
    this.#stopsUnderWay++;
    return work().finally(() => this.#stopsUnderWay--);
  }
}
