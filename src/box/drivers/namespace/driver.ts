// Boxes made of Linux namespaces. Each has a folder under the home, and a keeper that outlives this process. A box of the
// vm driver is one of these too, whose only work is to run its machine.
import { existsSync, mkdirSync, readdirSync, rmdirSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { type ErrorCode, HoldfastError } from "../../../api/errors.ts";
import type { StreamName } from "../../../api/types.ts";
import { BOX_IDS, type IdMap } from "../../../keeper/id-map.ts";
import { placeIn } from "../../../keeper/place.ts";
import type { Tail } from "../../../keeper/process.ts";
import { runTool, StepFailed } from "../../../keeper/program.ts";
import { removeSubordinate } from "../../../keeper/remove.ts";
import { Writer } from "../../../keeper/wire.ts";
import { stayingAlive } from "../../../support/async.ts";
import { errorCode, explained, invalid, unless } from "../../../support/failures.ts";
import { trace } from "../../../support/links.ts";
import { isWithin, outermost } from "../../../support/paths.ts";
import { quoted } from "../../../support/text.ts";
import { loadVirtual } from "../../bundles/load.ts";
import type {
  BootRequest,
  BoxStorage,
  Capabilities,
  Helper,
  HostDriver,
  Journal,
  KeeperAddress,
  Observation,
} from "../../driver.ts";
import { checkProcessors } from "../../limits/options.ts";
import { JournalReader } from "../../network/journal.ts";
import { type BoxSpec, writableSources } from "../../spec.ts";
import { explainBootFault } from "../vm/faults.ts";
import { JOURNAL_FILE } from "./address.ts";
import { ensureKeeper } from "./binary.ts";
import { type Blueprint, writeBlueprint } from "./blueprint.ts";
import { chooseCgroups, endsAtLogout } from "./cgroups/choice.ts";
import { thisMachine } from "./cgroups/hierarchies.ts";
import { makeCgroups } from "./cgroups/make.ts";
import { idScheme } from "./ids.ts";
import { explainShortfall } from "./landlock.ts";
import { type Launched, launch, type OnFork } from "./launch.ts";
import { reviewFolder } from "./mounts.ts";
import { BOXES_FOLDER, blueprintOf, type Plan } from "./plan.ts";
import { Roots } from "./roots.ts";
import { connectIn } from "./socket.ts";
import { readLastOutput, readObservation } from "./state-file.ts";

export interface Surroundings {
  /** The real paths of other folders that no box may see. */
  secluded?: readonly string[];
  /** Where the kernel of virtual machines is, if not in the home. */
  guestFolder?: string;
}

export function guestFolderIn(home: string): string {
  return `${home}/vm`;
}

/** The relay opens that path anew for each caller, and so would follow a link to any socket of the host's. */
function checkAgentSocket(spec: BoxSpec): void {
  if (!spec.sshAgent) return;
  const { real = spec.sshAgent, hops = [] } = trace(spec.sshAgent) ?? {};
  const way = [...hops.map(([link]) => link), real];
  const source = writableSources(spec).find((each) => way.some((path) => path !== each && isWithin(path, each)));
  if (!source) return;
  throw invalid(
    `The box could replace the SSH agent's socket ${quoted(spec.sshAgent)}, as it can write to ${quoted(source)}. ` +
      "Mount that read-only, or use an agent whose socket is elsewhere.",
  );
}

export class NamespaceDriver implements HostDriver {
  // A Unix socket is lost only when one of its ends dies.
  readonly holdMs = 0;
  readonly #home: string;
  readonly #secluded: string[];
  readonly #guestFolder: string;
  readonly #roots: Roots;
  readonly #ids = idScheme();
  readonly #machine = thisMachine();
  readonly #launched = new Map<string, Launched & { generation: number }>();
  /** A box is usually asked about just after it has gone, and this spares the dial. */
  #lastGone: { id: string; generation: number } | undefined;

  /** `home` is a real path. */
  constructor(home: string, { secluded = [], guestFolder = guestFolderIn(home) }: Surroundings = {}) {
    this.#home = home;
    this.#guestFolder = guestFolder;
    this.#secluded = [home, ...secluded];
    this.#roots = new Roots(home);
  }

  #folderOf(id: string): string {
    return `${this.#home}/${BOXES_FOLDER}/${id}`;
  }

  capabilities(): Capabilities {
    return { manyUsers: this.#ids === "shifted" };
  }

  #idsOf({ ids, user: { uid, gid } }: BoxSpec): IdMap {
    return this.#ids === "shifted" ? { scheme: "shifted" } : (ids ?? { scheme: "single", uid, gid });
  }

  hasRoot(spec: BoxSpec): boolean {
    return this.#idsOf(spec).scheme !== "single";
  }

  storageOf(id: string, spec: BoxSpec): BoxStorage {
    const folder = this.#folderOf(id);
    const files = spec.limits.disk ? { disk: `${folder}/disk`, folder: "." } : { folder };
    return { ids: this.#idsOf(spec), folder, files, review: (index) => placeIn(files, reviewFolder(index)) };
  }

  async layersOf(spec: BoxSpec): Promise<string[]> {
    return (await this.#roots.prepare(spec, this.#idsOf(spec))).layers.map((layer) => `${this.#home}/${layer}`);
  }

  async admit(spec: BoxSpec): Promise<void> {
    const { mounts, user } = spec;
    if (spec.driver === "kubernetes") {
      const wayOut = "Log in to a gateway that runs in a cluster (docs/kubernetes.md), or leave the driver out";
      throw new HoldfastError("unsupported", `The driver "kubernetes" is not for this machine's boxes. ${wayOut}.`);
    }
    checkProcessors(spec.limits);
    const inHome = mounts
      .filter((mount) => "source" in mount)
      .find(({ source }) => this.#secluded.some((folder) => isWithin(source, folder)));
    if (inHome) {
      throw invalid(
        `Cannot mount ${quoted(inHome.source)}: it is in HOLDFAST_HOME, which no box may see. Keep the two apart.`,
      );
    }
    checkAgentSocket(spec);
    if (this.#ids === "shifted" && Math.max(user.uid, user.gid) >= BOX_IDS) {
      throw invalid(`A box that root starts has user and group ids below ${BOX_IDS}. Choose a lower one.`);
    }
    chooseCgroups(this.#machine, spec, this.#idsOf(spec));
    if (spec.driver === "vm") (await loadVirtual()).outfit(this.#guestFolder, spec);
    this.#makeBoxesFolder();
  }

  async boot({ id, name, spec, generation, onWarning, onSummons, ...request }: BootRequest): Promise<boolean> {
    const detach = request.detach || !!spec.hosted;
    const choice = chooseCgroups(this.#machine, spec, this.#idsOf(spec));
    const box = { id, folder: this.#folderOf(id), limits: spec.limits };
    const onFork = choice ? (pid: number) => makeCgroups(this.#machine, choice, { ...box, pid }) : undefined;
    const inMachine = async (plan: Blueprint) =>
      (await loadVirtual()).inMachine(plan, spec, this.#guestFolder, onWarning);
    const revise = spec.driver === "vm" ? inMachine : undefined;
    const launched = await this.#launch({ id, name, spec, generation, owned: !detach }, onFork, revise);
    if (!launched) return false;
    if (detach && choice?.parent === "user" && endsAtLogout(this.#machine)) {
      const fix = `To keep it, run \`sudo loginctl enable-linger ${this.#machine.uid}\`.`;
      onWarning(`Box ${quoted(name)} has its limits from systemd, which ends it when you last log out. ${fix}`);
    }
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

  /** It runs nothing of the box's, so it needs no virtual machine. */
  async bootHelper({ id, spec }: Pick<BootRequest, "id" | "spec">): Promise<Helper | null> {
    const launched = await this.#launch({ id, name: "", spec, generation: null, owned: true });
    return launched && { stream: launched.socket, gone: launched.gone };
  }

  async #launch(
    request: Omit<Plan, "home" | "secluded" | "root" | "ids" | "disk" | "cgroups">,
    onFork?: OnFork,
    revise?: (plan: Blueprint) => Promise<Blueprint>,
  ): Promise<Launched | null> {
    const home = this.#home;
    const { ids, folder, files } = this.storageOf(request.id, request.spec);
    try {
      if (this.#ids === "none") throw new StepFailed("find ids for the box", 0);
      this.#makeBoxesFolder();
      const keeper = await ensureKeeper(home);
      const root = await this.#roots.prepare(request.spec, ids);
      const blueprint = blueprintOf({
        ...request,
        home,
        secluded: outermost(this.#secluded),
        root,
        ids,
        disk: files.disk,
        cgroups: !!onFork,
      });
      const plan = writeBlueprint(new Writer(), revise ? await revise(blueprint) : blueprint).frame(0, 0);
      return await launch(keeper, home, plan, onFork).catch(async (error) => {
        if (!(error instanceof StepFailed && error.step === "mount the overlay")) throw error;
        if (!(await this.#roots.makePlain(folder, root, ids))) throw error;
        return launch(keeper, home, plan, onFork);
      });
    } catch (error) {
      const cause =
        error instanceof StepFailed &&
        (explainShortfall(error, request.spec.restrictions) ?? explainBootFault(folder, error));
      throw cause ? new HoldfastError("boot_failed", cause) : await this.#advised("boot_failed", error);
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

  async addressOf(id: string): Promise<KeeperAddress> {
    return { driver: "namespace", folder: this.#folderOf(id) };
  }

  async observe(id: string): Promise<Observation | null> {
    return readObservation(this.#folderOf(id));
  }

  async lastOutput(id: string, generation: number): Promise<Record<StreamName, Tail> | undefined> {
    return readLastOutput(this.#folderOf(id), generation);
  }

  openJournal(id: string): Journal {
    return new JournalReader(`${this.#folderOf(id)}/${JOURNAL_FILE}`);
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
    return this.#withKeeper((keeper) => runTool(keeper, ["kill", this.#folderOf(id), String(generation)]));
  }

  async destroy(id: string): Promise<void> {
    const folder = this.#folderOf(id);
    if (!this.#removeIfEmptied(folder)) {
      await this.#withKeeper((keeper) =>
        runTool(keeper, ["destroy", folder]).catch((error) => removeSubordinate(keeper, folder, error)),
      );
    }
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

  async #withKeeper(work: (keeper: string) => Promise<void>): Promise<void> {
    try {
      await work(await ensureKeeper(this.#home));
    } catch (error) {
      throw await this.#advised("io", error);
    }
  }
}
