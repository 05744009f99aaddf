// Boxes made of Linux namespaces. Each has a folder under the home, and a keeper that outlives this process.
import { existsSync, mkdirSync, readdirSync, rmdirSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { type ErrorCode, HoldfastError } from "../../../api/errors.ts";
import type { StreamName } from "../../../api/types.ts";
import { SystemImages } from "../../../image/system/system.ts";
import type { Tail } from "../../../keeper/process.ts";
import { stayingAlive } from "../../../support/async.ts";
import { errorCode, explained, invalid, unless } from "../../../support/failures.ts";
import { isWithin } from "../../../support/paths.ts";
import { quoted } from "../../../support/text.ts";
import type { BootRequest, Capabilities, Driver, Helper, Observation } from "../../driver.ts";
import type { BoxSpec } from "../../spec.ts";
import { ensureKeeper } from "./binary.ts";
import { idScheme, SHIFTED_BASE, SHIFTED_COUNT } from "./ids.ts";
import { explainShortfall } from "./landlock.ts";
import { type Launched, launch, runTool, StepFailed } from "./launch.ts";
import { BOXES_FOLDER, encodePlan, type Plan } from "./plan.ts";
import { connectIn } from "./socket.ts";
import { readLastOutput, readObservation } from "./state-file.ts";

const JOURNAL_FILE = "events";

export class NamespaceDriver implements Driver {
  readonly #home: string;
  readonly #images: SystemImages;
  readonly #ids = idScheme();
  readonly #launched = new Map<string, Launched & { generation: number }>();
  /** A box is usually asked about just after it has gone, and this spares the dial. */
  #lastGone: { id: string; generation: number } | undefined;

  /** `home` is a real path. */
  constructor(home: string) {
    this.#home = home;
    this.#images = new SystemImages(home);
  }

  #folderOf(id: string): string {
    return `${this.#home}/${BOXES_FOLDER}/${id}`;
  }

  capabilities(): Capabilities {
    return { manyUsers: this.#ids === "shifted" };
  }

  admit({ mounts, user }: BoxSpec): void {
    const inHome = mounts.find(({ source }) => isWithin(source, this.#home));
    if (inHome) {
      throw invalid(
        `Cannot mount ${quoted(inHome.source)}: it is in HOLDFAST_HOME, which no box may see. Keep the two apart.`,
      );
    }
    if (this.#ids === "shifted" && Math.max(user.uid, user.gid) >= SHIFTED_COUNT) {
      throw invalid(`A box that root starts has user and group ids below ${SHIFTED_COUNT}. Choose a lower one.`);
    }
    this.#makeBoxesFolder();
  }

  async boot({ id, name, spec, generation, detach, onWarning, onSummons }: BootRequest): Promise<boolean> {
    const launched = await this.#launch({ id, name, spec, generation, owned: !detach });
    if (!launched) return false;
    if (detach) launched.socket.destroy();
    else launched.socket.on("data", onSummons);
    for (const step of launched.skipped) onWarning(explainShortfall(step, spec.restrictions) ?? step.message);
    const entry = { ...launched, generation };
    this.#launched.set(id, entry);
    void launched.gone.then(() => {
      if (this.#launched.get(id) === entry) this.#launched.delete(id);
      this.#lastGone = { id, generation };
    });
    return true;
  }

  async bootHelper(id: string, spec: BoxSpec): Promise<Helper | null> {
    const launched = await this.#launch({ id, name: "", spec, generation: null, owned: true });
    return launched && { stream: launched.socket, gone: launched.gone };
  }

  async #launch(request: Omit<Plan, "home" | "root" | "shifted">): Promise<Launched | null> {
    const [home, shifted] = [this.#home, this.#ids === "shifted"];
    try {
      if (this.#ids === "none") throw new StepFailed("find ids for the box", 0);
      this.#makeBoxesFolder();
      const keeper = await ensureKeeper(home);
      const root = await this.#images.prepare(request.spec.image, request.spec.user, shifted ? SHIFTED_BASE : null);
      const plan = encodePlan({ ...request, home, root, shifted });
      return await launch(keeper, home, plan).catch(async (error) => {
        if (!(error instanceof StepFailed && error.step === "mount the overlay")) throw error;
        const { makePlainRoot } = await import("./plain-root.ts");
        const layers = root.layers.map((layer) => `${home}/${layer}`);
        if (!makePlainRoot(this.#folderOf(request.id), layers, shifted)) throw error;
        return launch(keeper, home, plan);
      });
    } catch (error) {
      const shortfall = error instanceof StepFailed && explainShortfall(error, request.spec.restrictions);
      throw shortfall ? new HoldfastError("boot_failed", shortfall) : await this.#advised("boot_failed", error);
    }
  }

  #makeBoxesFolder(): void {
    const folder = `${this.#home}/${BOXES_FOLDER}`;
    try {
      if (!existsSync(folder)) mkdirSync(folder, { recursive: true, mode: 0o700 });
    } catch (error) {
      throw explained(`make the folder ${quoted(folder)}`, error);
    }
  }

  async #advised(code: ErrorCode, error: unknown): Promise<unknown> {
    if (!(error instanceof StepFailed)) return error;
    const [{ explainFailure }, { gatherFacts }] = await Promise.all([import("./advice.ts"), import("./facts.ts")]);
    const message = `Holdfast ${explainFailure(error.step, error.errno, gatherFacts(this.#home))}`;
    return new HoldfastError(code, message, { cause: error });
  }

  dial(id: string): Promise<Socket | null> {
    return connectIn(this.#folderOf(id));
  }

  async observe(id: string): Promise<Observation | null> {
    return readObservation(this.#folderOf(id));
  }

  async lastOutput(id: string, generation: number): Promise<Record<StreamName, Tail> | undefined> {
    return readLastOutput(this.#folderOf(id), generation);
  }

  journalFile(id: string): string {
    return `${this.#folderOf(id)}/${JOURNAL_FILE}`;
  }

  async watch(id: string, generation: number): Promise<void> {
    const launched = this.#launched.get(id);
    if (launched?.generation === generation) return launched.gone;
    if (this.#lastGone?.id === id && this.#lastGone.generation === generation) return;
    // The outer half keeps the socket open to the last, so a refusal means that all of it has gone.
    while ((await this.observe(id))?.generation === generation) {
      const socket = await connectIn(this.#folderOf(id));
      if (!socket) return;
      await new Promise((resolve) => socket.unref().resume().once("close", resolve));
    }
  }

  kill(id: string, generation: number): Promise<void> {
    return this.#runTool("kill", this.#folderOf(id), String(generation));
  }

  async destroy(id: string): Promise<void> {
    if (!this.#removeIfEmptied(this.#folderOf(id))) await this.#runTool("destroy", this.#folderOf(id));
    // A removal that raced with the boot may have taken the lock's file, and then only the launcher can find it.
    const launched = this.#launched.get(id);
    launched?.abandon();
    if (launched) await stayingAlive(launched.gone);
  }

  /** A throwaway box's keeper has deleted its files by the end, which saves starting another program here. */
  #removeIfEmptied(folder: string): boolean {
    try {
      const names = readdirSync(folder);
      if (names.some((name) => name !== "state" && name !== "socket" && name !== JOURNAL_FILE)) return false;
      for (const name of names) unless(["ENOENT"], () => unlinkSync(`${folder}/${name}`));
      rmdirSync(folder);
      return true;
    } catch (error) {
      return errorCode(error) === "ENOENT";
    }
  }

  async #runTool(...words: string[]): Promise<void> {
    try {
      await runTool(await ensureKeeper(this.#home), words);
    } catch (error) {
      throw await this.#advised("io", error);
    }
  }
}
