import { HoldfastError, type RunResult } from "../api/errors.ts";
import type { Images } from "../api/images.ts";
import type { BoxInfo, CollectOptions, CreateOptions } from "../api/types.ts";
import type { Volumes } from "../api/volumes.ts";
import { checked, collect } from "../keeper/collect.ts";
import { ignore } from "../support/async.ts";
import type { Backend } from "./backend.ts";
import { Box } from "./box.ts";
import * as check from "./check.ts";
import { defaultHome, openHome } from "./home.ts";
import { imagesOver } from "./images/handle.ts";
import { closedError, Lifecycle } from "./lifecycle.ts";
import { localSite } from "./site.ts";
import { CREATE_OPTIONS, type CreateRequest } from "./spec.ts";
import { volumesOver } from "./volumes/handle.ts";

const { cmd: _cmd, stdin: _stdin, detach: _detach, autoRemove: _autoRemove, ...FOR_ONE_COMMAND } = CREATE_OPTIONS;
const RUN_OPTIONS = { ...FOR_ONE_COMMAND, ...check.COLLECT_OPTIONS };
const OPEN_OPTIONS = { home: check.text, onWarning: check.callback<string> };

export function emitWarning(message: string): void {
  process.emitWarning(message, "HoldfastWarning");
}

/** Makes and finds boxes. Any number of runtimes, in any number of processes, may share one home. */
export class Runtime implements AsyncDisposable {
  readonly images: Images = imagesOver(() => this.#open().contents.images());
  readonly volumes: Volumes = volumesOver(() => this.#open().contents.volumes());

  readonly #backend: Backend;
  #closing: Promise<void> | undefined;

  private constructor(backend: Backend) {
    this.#backend = backend;
  }

  /**
   * Boxes on this machine, with no daemon. `home` holds their state: by default HOLDFAST_HOME, or `holdfast` in the
   * XDG data folder. `onWarning` hears of what a policy does not do as it seems to; by default Node prints that.
   */
  static async open(options: { home?: string; onWarning?: (message: string) => void } = {}): Promise<Runtime> {
    const { home: wanted, onWarning = emitWarning } = check.checkOptions(options, OPEN_OPTIONS);
    if (process.platform !== "linux" || !["x64", "arm64"].includes(process.arch)) {
      throw new HoldfastError(
        "unsupported",
        `Local boxes need Linux 5.15 or later on x86-64 or arm64, and this is ${process.platform} on ${process.arch}. ` +
          "Run Holdfast in a Linux virtual machine, or in WSL 2.",
      );
    }
    const home = openHome(wanted ?? defaultHome());
    return new Runtime(new Lifecycle(localSite(home), onWarning));
  }

  /** @internal */
  static over(backend: Backend): Runtime {
    return new Runtime(backend);
  }

  /** Records a box, and pulls its image if that is missing. Nothing runs until `start` or `exec`. */
  async create(options: CreateOptions = {}): Promise<Box> {
    return this.#create(check.checkOptions(options, CREATE_OPTIONS));
  }

  /**
   * A fresh handle, by name, id, or four or more characters of the id. `detach` overrides the box's own setting for
   * the boots that this handle causes.
   */
  async get(nameOrId: string, options: { detach?: boolean } = {}): Promise<Box | null> {
    const boot = check.checkOptions(options, { detach: check.flag });
    const found = await this.#open().find(check.text(nameOrId, "A box's name or id"));
    return found && new Box(this.#open, found.ref, boot, found.info);
  }

  /**
   * Kills and removes a box for which `get` fails with "corrupt", and its files. Resolves to false, with nothing done,
   * for any other name.
   */
  async removeDamaged(nameOrId: string): Promise<boolean> {
    return this.#open().removeDamaged(check.text(nameOrId, "A box's name or id"));
  }

  /** The boxes that have all of these labels, oldest first. */
  async list(options: { labels?: Readonly<Record<string, string>> } = {}): Promise<BoxInfo[]> {
    return this.#open().list(check.checkOptions(options, { labels: check.pairs }).labels ?? {});
  }

  /** Runs one command in a fresh box, collects its output as text, and removes the box. */
  async run(
    command: readonly string[],
    options: Omit<CreateOptions, "cmd" | "stdin" | "detach" | "autoRemove"> & CollectOptions = {},
  ): Promise<RunResult> {
    const [cmd, request] = [check.command(command), check.checkOptions(options, RUN_OPTIONS)];
    request.signal?.throwIfAborted();
    const box = await this.#create({ ...request, cmd, stdin: request.input !== undefined, autoRemove: true });
    let started = false;
    try {
      const collecting = collect(await box.attach(), request);
      collecting.catch(ignore);
      await box.start();
      started = true;
      const result = await collecting;
      await box.wait().catch(ignore); // by then its keeper has deleted its files, which makes the removal quick
      return checked(result, cmd[0], request);
    } finally {
      // An abort kills nothing: that box goes when its command ends.
      if (!(started && request.signal?.aborted) && !this.#closing) await box.remove({ force: true });
    }
  }

  /** Stops the boxes that this runtime booted, but for detached ones, and lets go of the rest. */
  close(): Promise<void> {
    this.#closing ??= this.#backend.close();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #create(request: CreateRequest): Promise<Box> {
    return new Box(this.#open, await this.#open().create(request), {});
  }

  readonly #open = (): Backend => {
    if (this.#closing) throw closedError();
    return this.#backend;
  };
}
