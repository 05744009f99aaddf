// The supervisors that one process runs: one for each box that has asked it for one.
import type { Supervisor } from "../../egress/supervisor.ts";
import type { Named } from "../backend.ts";

export class Supervisors {
  readonly #start: (box: Named) => Promise<Supervisor | null>;
  readonly #onFailure: (error: unknown) => void;
  readonly #linked = new Set<string>();
  /** With those that are passing on the last bytes of a box that has gone. */
  readonly #all = new Set<Promise<Supervisor | null>>();

  constructor(start: (box: Named) => Promise<Supervisor | null>, onFailure: (error: unknown) => void) {
    this.#start = start;
    this.#onFailure = onFailure;
  }

  get isIdle(): boolean {
    return this.#all.size === 0;
  }

  /**
   * Resolves at that supervisor's end. A call for a box that has one may be an old one that was still on its way, and
   * is passed over: a keeper that does need another calls again.
   */
  async answer(box: Named): Promise<void> {
    if (this.#linked.has(box.id)) return;
    this.#linked.add(box.id);
    const started = this.#start(box).catch((error) => {
      this.#onFailure(error);
      return null;
    });
    this.#all.add(started);
    const supervisor = await started;
    await supervisor?.unlinked;
    this.#linked.delete(box.id);
    await supervisor?.ended;
    this.#all.delete(started);
  }

  async reload(): Promise<void> {
    await Promise.all([...this.#all].map(async (started) => (await started)?.reload()));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#all].map(async (started) => (await started)?.close()));
  }
}
