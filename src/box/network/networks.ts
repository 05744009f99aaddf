// The lifecycle's side of boxes' networks. A box that uses none pays for none of it: the rest is loaded on demand.
import { HoldfastError } from "../../api/errors.ts";
import type { NetworkEvent } from "../../api/network.ts";
import type { KeeperConnection } from "../../keeper/connection.ts";
import { KeeperProcess, routeOver } from "../../keeper/process.ts";
import { Pacing, Program } from "../../keeper/protocol.ts";
import { ignore, sleep, within } from "../../support/async.ts";
import { describeErrno, errorMessage } from "../../support/failures.ts";
import { RecentMap } from "../../support/recent-map.ts";
import { quoted, randomId } from "../../support/text.ts";
import type { BoxRef, Named } from "../backend.ts";
import { loadPreparing, loadSupervising } from "../bundles/load.ts";
import { workerCommand } from "../commands.ts";
import { unknownError } from "../describe.ts";
import { nullIfLost } from "../lookout.ts";
import type { Registry } from "../registry.ts";
import type { Site } from "../site.ts";
import type { BoxSpec, CreateRequest } from "../spec.ts";
import { asksForNetwork, type NetworkChange, type ReachChange } from "./options.ts";
import type { NetworkSpec } from "./spec.ts";
import { Supervisors } from "./supervisors.ts";

// It takes a millisecond or two, unless the box has stopped the worker.
const TRUST_PATIENCE_MS = 5000;
// A keeper gives up on its supervisor after 10 s, and says so.
const REVISION_PATIENCE_MS = 60_000;
const EVENTS_POLL_MS = 50;
// A gateway may have hundreds of followers.
const HOSTED_EVENTS_POLL_MS = 250;
const MAX_WARNED_BOXES = 1024;

export class Networks {
  readonly #site: Site;
  readonly #registry: Registry;
  readonly #warn: (message: string) => void;
  readonly #supervisors: Supervisors;
  /** By box, so that creating and starting it do not both say the same. */
  readonly #warned = new RecentMap<string, string[]>(MAX_WARNED_BOXES);

  constructor(site: Site, registry: Registry, warn: (message: string) => void) {
    this.#site = site;
    this.#registry = registry;
    this.#warn = warn;
    this.#supervisors = new Supervisors(
      async (box) => (await loadSupervising()).supervise(site, box),
      (error) => warn(`A box has no network for now. ${errorMessage(error)}`),
    );
  }

  async resolve(spec: BoxSpec, request: CreateRequest): Promise<BoxSpec> {
    return asksForNetwork(request) ? (await loadPreparing()).withNetwork(this.#site.home, spec, request) : spec;
  }

  warnOf({ id, spec: { network } }: BoxRef): void {
    if (!network) return;
    const given = this.#warned.get(id) ?? [];
    this.#warned.set(id, network.warnings);
    for (const warning of network.warnings) if (!given.includes(warning)) this.#warn(warning);
  }

  /** For a box that this process owns, when its keeper asks. */
  supervise(box: Named): void {
    void this.#supervisors.answer(box);
  }

  reload(): Promise<void> {
    return this.#supervisors.reload();
  }

  /** Resolves when the box goes by the revision in its spec, or has gone. */
  async enact(box: BoxRef, keeper: KeeperConnection): Promise<void> {
    const { network } = box.spec;
    if (!network) return;
    this.warnOf(box);
    const [problem] = await Promise.all([this.announce(box, keeper), this.#trust(box, network, keeper)]);
    const locked = network.sealed && (await loadPreparing()).whyLocked(this.#site.home, network.sealed);
    if (locked) this.#warn(`Box ${quoted(box.name)} can reach nothing. ${locked}`);
    if (problem) throw new HoldfastError("unavailable", problem);
  }

  /** Tells the keeper of the revision in the spec. Resolves to what its supervisor could not do of that. */
  async announce(box: BoxRef, keeper: KeeperConnection): Promise<string | null> {
    if (!box.spec.network) return null;
    const { revision, hostPorts, programs, ports } = box.spec.network;
    const revising = keeper.revise({ revision, hostPorts, programs, standing: ports.length > 0 });
    const answer = await within(REVISION_PATIENCE_MS, revising.catch(nullIfLost));
    if (typeof answer === "string") return answer;
    if (await this.#hasGone(box, keeper)) return null;
    throw unknownError(box.name, "Its keeper has not taken its policy, which is stored but may not be in force.");
  }

  /** A guest's keeper can hang up, or stay silent, and run on. */
  async #hasGone(box: BoxRef, { state }: KeeperConnection): Promise<boolean> {
    const stored = await this.#registry.read(box);
    const seen = stored && (await this.#registry.look(stored.record));
    return seen?.kind === "live" ? seen.generation !== state?.generation : seen?.kind !== "unknown";
  }

  async #trust({ name, spec }: BoxRef, network: NetworkSpec, keeper: KeeperConnection): Promise<void> {
    if (!network.env.SSL_CERT_FILE) return;
    const owner = this.#site.driver.hasRoot(spec) ? { uid: 0, gid: 0 } : {};
    const argv = (await loadPreparing()).trustWords(network);
    const command = { ...workerCommand(spec, Program.trust, ""), ...owner, argv, timeoutMs: TRUST_PATIENCE_MS };
    const worker = new KeeperProcess(routeOver(keeper), { id: randomId(), pacing: Pacing.following, command });
    // It fails to start, or is killed, if the box is stopping.
    const exit = await within(REVISION_PATIENCE_MS, worker.wait()).catch(ignore);
    if (!exit || exit.exitCode === 0 || (exit.signal && !exit.timedOut)) return;
    const cause = exit.timedOut ? "it took too long" : describeErrno(exit.exitCode).text;
    this.#warn(`Box ${quoted(name)} may fail at HTTPS: its authorities could not be written to its /etc (${cause}).`);
  }

  /** A change that is refused leaves all as it was. */
  async change(box: BoxRef, change: NetworkChange | ReachChange): Promise<void> {
    const changed = (await loadPreparing()).planChange(this.#site.home, change);
    for (;;) {
      const stored = await this.#registry.load(box);
      const { spec, intent } = stored.record;
      const seen = await this.#registry.look(stored.record);
      const isUp =
        seen.kind === "live" ||
        seen.kind === "unknown" ||
        (intent.wanted === "up" && seen.generation < intent.generation);
      const record = { ...stored.record, spec: changed(spec, isUp) };
      await this.#site.driver.admit(record.spec);
      if (!(await this.#site.store.swap(stored, record))) continue;

      this.#warned.set(box.id, "policy" in change ? [] : (spec.network?.warnings ?? []));
      this.warnOf(record);
      if (isUp && addsPaths(spec, record.spec))
        this.#warn("The paths that the policy adds wait for the box's next start.");
      // A boot that this look misses has yet to read the record.
      const now = await this.#registry.look((await this.#registry.load(box)).record);
      if (now.kind === "unknown")
        throw unknownError(box.name, `The change is stored, but may not be in force. ${now.problem}`);
      return now.kind === "live" ? this.enact(record, now.connection) : undefined;
    }
  }

  /** `isOver` says whether the box will make no more. */
  async *events(box: BoxRef, isOver: () => Promise<boolean>, signal?: AbortSignal): AsyncGenerator<NetworkEvent> {
    const swept = this.#registry.lastEvents(box.id);
    if (swept) return yield* swept;
    const reader = this.#site.driver.openJournal(box.id);
    try {
      let count = 0;
      for (let over = false; !over && !signal?.aborted; ) {
        over = await isOver();
        if (over && count === 0) await this.#registry.recall(box);
        // A box can be swept before the file has been opened.
        const events = (count === 0 && this.#registry.lastEvents(box.id)) || (await reader.next());
        count += events.length;
        yield* events;
        if (!over) await sleep(box.spec.hosted ? HOSTED_EVENTS_POLL_MS : EVENTS_POLL_MS);
      }
    } finally {
      reader.close();
    }
  }

  close(): Promise<void> {
    return this.#supervisors.close();
  }
}

function addsPaths(before: BoxSpec, after: BoxSpec): boolean {
  const grants = ({ restrictions }: BoxSpec) =>
    restrictions?.paths.map(({ path, access }) => `${access} ${path}`) ?? [];
  const had = grants(before);
  return grants(after).some((grant) => !had.includes(grant));
}
