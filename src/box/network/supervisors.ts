// The supervisors that one process runs: one for each box that has asked it for one.
import type { Supervisor } from "../../egress/supervisor.ts";
import type { BoxRef } from "../backend.ts";

type Named = Pick<BoxRef, "id" | "name">;

export class Supervisors {
  readonly #start: (box: Named) => Promise<Supervisor | null>;
  readonly #onFailure: (error: unknown) => void;
  /** Those that are yet to be heard by their keeper, which meanwhile goes on asking. */
  readonly #starting = new Set<string>();
  readonly #all = new Set<Promise<Supervisor | null>>();

  constructor(start: (box: Named) => Promise<Supervisor | null>, onFailure: (error: unknown) => void) {
    this.#start = start;
    this.#onFailure = onFailure;
  }

  get isIdle(): boolean {
    return this.#all.size === 0;
  }

  /** A keeper asks only while it has no supervisor, so one that is here for that box is done for. Resolves at its end. */
  async answer(box: Named): Promise<void> {
    if (this.#starting.has(box.id)) return;
    this.#starting.add(box.id);
    const started = this.#start(box).catch((error) => {
      this.#onFailure(error);
      return null;
    });
    this.#all.add(started);
    const supervisor = await started;
    await supervisor?.attached;
    this.#starting.delete(box.id);
    await supervisor?.ended;
    this.#all.delete(started);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#all].map(async (started) => (await started)?.close()));
  }
}
