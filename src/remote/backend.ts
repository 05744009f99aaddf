// The Backend of a gateway's client: its REST API for the lifecycle, and the keeper's own protocol for the rest.
import { setMaxListeners } from "node:events";
import type { NetworkEvent } from "../api/network.ts";
import type { BoxView, Given, OperationName, Output } from "../api/operations/all.ts";
import type { BoxInfo } from "../api/types.ts";
import type { Backend, BootOptions, Contents, FilesLease, Found, Named, Traits } from "../box/backend.ts";
import type { ExecWish } from "../box/commands.ts";
import { removedError } from "../box/describe.ts";
import { closedError } from "../box/lifecycle.ts";
import type { NetworkChange } from "../box/network/options.ts";
import { type CreateRequest, isBoxName } from "../box/spec.ts";
import type { TermsChange } from "../box/terms.ts";
import type { Command } from "../keeper/messages.ts";
import type { Route } from "../keeper/process.ts";
import { Program, Stdin } from "../keeper/protocol.ts";
import { SharedCalls } from "../support/async.ts";
import { camelKeys, snakeKeys } from "../support/casing.ts";
import { errorCode } from "../support/failures.ts";
import type { CallOptions, GatewayClient } from "./client.ts";
import { nullIfMissing, remoteImages, remoteVolumes } from "./contents.ts";
import { followEvents } from "./events.ts";
import { Lease } from "./lease.ts";
import { Links } from "./links.ts";
import { hostOnlyError, policyData, sandboxRequest } from "./request.ts";
import { infoOf } from "./views.ts";

const MAX_PAGE_ITEMS = 500;

interface RemoteRef extends Named, Traits {
  /** The generation that this client has prepared, and not yet started. */
  prepared?: number;
}

type BoxOperation = { [Name in OperationName]: Given<Name> extends { sandbox: string } ? Name : never }[OperationName];

function refOf({ id, name, cwd, is_job }: BoxView): RemoteRef {
  return { id, name, cwd, isJob: is_job, sharedFolders: [] };
}

export class RemoteBackend implements Backend<RemoteRef> {
  readonly #client: GatewayClient;
  readonly #warn: (message: string) => void;
  readonly #lease: Lease;
  readonly #links: Links;
  readonly #closing = new AbortController();
  /** The calls that may put a box on the lease, which a close has to wait for. */
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #jobStarts = new SharedCalls<number>();

  constructor(client: GatewayClient, onWarning: (message: string) => void) {
    this.#client = client;
    this.#warn = onWarning;
    this.#lease = new Lease(client);
    this.#links = new Links(client, this.#closing.signal);
    setMaxListeners(0, this.#closing.signal);
  }

  readonly contents: Contents<RemoteRef> = {
    images: async () => remoteImages(this.#client),
    volumes: async () => remoteVolumes(this.#client),
    snapshot: (box, name, { signal, ...settings }) =>
      this.#about(box, "images.snapshot", { ...settings, name: name ?? undefined }, { signal }).then(camelKeys),
    fork: async (box, requests, signal) => {
      const forks = requests.map(({ signal: _signal, start: _start, ...request }) => snakeKeys(request));
      const made = await this.#leasing(
        this.#about(box, "sandboxes.fork", { forks, lease: this.#lease.id }, { signal }),
      );
      return made.items.map(refOf);
    },
    diff: () => Promise.reject(hostOnlyError("a mount for review", "Use git in the box.")),
    apply: () => Promise.reject(hostOnlyError("a mount for review", "Use git in the box, or `holdfast cp`.")),
  };

  #about<Name extends BoxOperation>(
    box: Named,
    name: Name,
    input: Omit<Given<Name>, "sandbox">,
    options?: CallOptions,
  ) {
    return this.#client
      .call(name, { ...input, sandbox: box.id } as Given<Name>, options)
      .catch((error): Output<Name> => {
        // The gateway knows only the id by then.
        throw errorCode(error) === "not_found" && (error as Error).message.includes(box.id)
          ? removedError(box.name)
          : error;
      });
  }

  #leasing<Answer extends { lease_ms: number | null }>(call: Promise<Answer>): Promise<Answer> {
    const heeded = call.then((answer) => this.#lease.heed(answer));
    this.#underWay.add(heeded);
    return heeded.finally(() => this.#underWay.delete(heeded));
  }

  #told<Answer extends { warnings: string[] }>(answer: Answer): Answer {
    for (const warning of answer.warnings) this.#warn(warning);
    return answer;
  }

  async create(request: CreateRequest): Promise<RemoteRef> {
    const input = { ...(await sandboxRequest(request, this.#warn)), lease: this.#lease.id, start: false };
    this.#closing.signal.throwIfAborted();
    return refOf(
      this.#told(await this.#leasing(this.#client.call("sandboxes.create", input, { signal: request.signal }))),
    );
  }

  async find(sandbox: string): Promise<Found<RemoteRef> | null> {
    const view = isBoxName(sandbox) ? await this.#client.call("sandboxes.get", { sandbox }).catch(nullIfMissing) : null;
    return view && { ref: refOf(view), info: infoOf(view) };
  }

  async list(labels: Record<string, string>): Promise<BoxInfo[]> {
    const input = { label: Object.entries(labels).map((pair) => pair.join("=")), limit: MAX_PAGE_ITEMS };
    const infos: BoxInfo[] = [];
    for await (const page of this.#client.pages("sandboxes.list", input))
      infos.push(...this.#told(page).items.map(infoOf));
    return infos;
  }

  async inspect(box: RemoteRef): Promise<BoxInfo> {
    return infoOf(await this.#about(box, "sandboxes.get", { ended: true }, { signal: this.#closing.signal }));
  }

  async prepare(box: RemoteRef, { detach }: BootOptions): Promise<number> {
    box.prepared = (
      await this.#leasing(this.#about(box, "sandboxes.prepare", { detach, lease: this.#lease.id }))
    ).generation;
    return box.prepared;
  }

  /** Of two requests, one could reach the gateway after a quick job has ended, and so run it again. */
  start(box: RemoteRef, options: BootOptions): Promise<number> {
    const start = () => this.#start(box, options);
    return box.isJob ? this.#jobStarts.run(box.id, start) : start();
  }

  async #start(box: RemoteRef, { detach }: BootOptions): Promise<number> {
    // A job that may have run is never asked for again, unless the gateway can tell which run is meant.
    const generation = this.#links.generationUp(box) === box.prepared ? box.prepared : undefined;
    const repeatable = !box.isJob || generation !== undefined;
    box.prepared = undefined;
    const starting = this.#about(box, "sandboxes.start", { detach, generation, lease: this.#lease.id }, { repeatable });
    return this.#told(await this.#leasing(starting)).generation;
  }

  async restart(box: RemoteRef, grace_ms: number, { detach }: BootOptions): Promise<number> {
    const restarting = this.#about(box, "sandboxes.restart", { grace_ms, detach, lease: this.#lease.id });
    return (await this.#leasing(this.#links.ending(box, restarting))).generation;
  }

  async stop(box: RemoteRef, grace_ms: number): Promise<number | null> {
    return (await this.#links.ending(box, this.#about(box, "sandboxes.stop", { grace_ms }))).generation;
  }

  async kill(box: RemoteRef): Promise<void> {
    await this.#links.ending(box, this.#about(box, "sandboxes.kill", {}));
  }

  async wait(box: RemoteRef, given: AbortSignal | undefined): Promise<BoxInfo> {
    const signal = given ? AbortSignal.any([given, this.#closing.signal]) : this.#closing.signal;
    for (;;) {
      const view = await this.#links.ending(box, this.#about(box, "sandboxes.wait", {}, { signal }));
      if (view.status === "stopped") return infoOf(view);
    }
  }

  async remove(box: RemoteRef, force: boolean): Promise<void> {
    await this.#about(box, "sandboxes.remove", { force }).catch(nullIfMissing);
  }

  async removeDamaged(sandbox: string): Promise<boolean> {
    const isDamaged = await this.find(sandbox).then(
      () => false,
      (error) => errorCode(error) === "corrupt" || Promise.reject(error),
    );
    // Tried again after a lost answer, it could find a new box of that name.
    if (isDamaged) await this.#client.call("sandboxes.remove", { sandbox, force: true }, { patient: false });
    return isDamaged;
  }

  async setPaused(box: RemoteRef, _generation: number, paused: boolean): Promise<boolean> {
    await this.#about(box, "sandboxes.pause", { paused });
    return true;
  }

  async wasIdled(box: RemoteRef, generation: number): Promise<boolean> {
    const view = await this.#about(box, "sandboxes.get", {}).catch(nullIfMissing);
    return !!view?.idled && view.idled[0] <= generation && generation <= view.idled[1];
  }

  async changeTerms(box: RemoteRef, change: TermsChange): Promise<BoxInfo> {
    const changing =
      "shared" in change
        ? this.#about(box, "sandboxes.share", change)
        : this.#about(box, "sandboxes.extend", { by: change.extendMs });
    return infoOf(await changing);
  }

  traitsOf(box: RemoteRef): Traits {
    return box;
  }

  /** Only what the caller asked for. The gateway adds the rest, so a box's own variables never leave it. */
  async commandFor(_box: RemoteRef, argv: readonly string[], wish: ExecWish): Promise<Command> {
    const { env = {}, cwd = "", user = "", tty = null, timeoutMs = null } = wish;
    const stdin = (wish.stdin ?? tty) ? Stdin.open : Stdin.closed;
    return {
      program: Program.command,
      argv,
      env,
      uid: 0,
      gid: 0,
      cwd,
      makeCwd: false,
      stdin,
      terminal: tty,
      timeoutMs,
      user,
    };
  }

  async workerFor(box: RemoteRef, program: Command["program"], words: readonly string[]): Promise<Command> {
    return { ...(await this.commandFor(box, words, { cwd: "/", stdin: true })), program };
  }

  async changeNetwork(box: RemoteRef, change: NetworkChange): Promise<void> {
    this.#told(
      "allow" in change
        ? await this.#about(box, "sandboxes.allow", { hosts: change.allow })
        : await this.#about(box, "sandboxes.setPolicy", { policy: await policyData(change.policy) }),
    );
  }

  events(box: RemoteRef, follow: boolean, given: AbortSignal | undefined): AsyncGenerator<NetworkEvent> {
    const signal = given ? AbortSignal.any([given, this.#closing.signal]) : this.#closing.signal;
    return followEvents(() => this.#client.stream("sandboxes.events", { sandbox: box.id, follow }, { signal }), signal);
  }

  route(box: RemoteRef, generation: number): Route {
    return this.#links.route(box, generation);
  }

  async leaseFiles(box: RemoteRef): Promise<FilesLease> {
    let generation = this.#links.generationUp(box);
    if (generation === undefined) {
      const info = await this.inspect(box);
      if (info.pid === null) return this.#links.leaseHelper(box);
      generation = info.generation;
    }
    return { route: this.route(box, generation), release: async () => {} };
  }

  release({ id }: RemoteRef): Promise<void> {
    return this.#lease.release(id);
  }

  async close(): Promise<void> {
    const reason = closedError();
    this.#closing.abort(reason);
    try {
      await this.#links.closeHelpers(reason); // first, since a boot may be waiting for one to go
      await Promise.allSettled(this.#underWay);
      // Their readers are gone from here on, and must not hold up the boxes' ends.
      await Promise.all([this.#lease.release(), this.#links.close(reason)]);
    } finally {
      this.#client.close();
    }
  }
}
