// Watches: as a stream, or gathered here for a client that comes back to ask, as the Python SDK's blocking one does.
import { z } from "zod";
import { HoldfastError } from "../../../api/errors.ts";
import { MINUTE_MS } from "../../../support/durations.ts";
import { unforeseeableId } from "../../../support/text.ts";
import { Allowance } from "../../access/allowance.ts";
import { filesAt } from "./files.ts";
import { FolderWatch, MAX_WATCHED_FOLDERS, type WatchEvent } from "./folder-watch.ts";
import type { Method, Stream } from "./method.ts";
import type { Rpc } from "./rpc.ts";
import { UserFiles } from "./user-files.ts";
import type { Visit } from "./visit.ts";

const MAX_WATCHERS_EACH = 128;
// Of JSON. It is some ten thousand plain events.
const MAX_GATHERED_CHARACTERS = 1024 * 1024;
const UNASKED_LIFE_MS = 60 * MINUTE_MS;

const flag = z.boolean().default(false);
const WATCH = z.object({ path: z.string().default(""), recursive: flag, includeEntry: flag });
const WATCHER = z.object({ watcherId: z.string().max(64) });

interface Watcher {
  sandboxId: string;
  holderId: string;
  events: WatchEvent[];
  characters: number;
  /** It is told once the events before it have been. */
  failure?: unknown;
  expiry: NodeJS.Timeout;
  close(): void;
}

async function gather(watcher: Watcher, watch: FolderWatch): Promise<void> {
  for await (const event of watch.events()) {
    watcher.characters += JSON.stringify(event).length;
    if (watcher.characters > MAX_GATHERED_CHARACTERS)
      throw new HoldfastError("io", "The watcher has missed events. Watch the folder again, and ask more often.");
    watcher.events.push(event);
  }
}

export class Watchers {
  readonly #all = new Map<string, Watcher>();
  readonly #folders = new Allowance(MAX_WATCHED_FOLDERS);

  readonly methods: Record<string, Method> = {
    WatchDir: ["files.list", (visit, rpc) => this.#watchDir(visit, rpc)],
    CreateWatcher: ["files.list", (visit, rpc) => this.#create(visit, rpc)],
    GetWatcherEvents: ["files.list", (visit, rpc) => this.#take(visit, rpc)],
    RemoveWatcher: ["files.list", (visit, rpc) => this.#remove(visit, rpc)],
  };

  async #watchDir(visit: Visit, rpc: Rpc): Promise<Stream> {
    const asked = await rpc.readFramed(WATCH);
    const share = this.#folders.shareFor(visit.call.caller.holderId);
    visit.atEnd(share.release);
    const watch = await FolderWatch.begin(...(await filesAt(visit, asked.path)), asked, share);
    return async () => {
      rpc.begin({ start: {} }, { keepalive: {} });
      for await (const filesystem of watch.events()) {
        rpc.send({ filesystem });
        await rpc.room();
      }
      return undefined;
    };
  }

  async #create(visit: Visit, rpc: Rpc): Promise<object> {
    const asked = await rpc.read(WATCH);
    const [path, watcherId, { holderId }] = [visit.resolve(asked.path), unforeseeableId(), visit.call.caller];
    await visit.audit({ path });
    const held = [...this.#all].filter(([, each]) => each.holderId === holderId);
    if (held.length >= MAX_WATCHERS_EACH) {
      const [ended] = held.find(([, { failure }]) => failure) ?? [];
      if (!ended) throw new HoldfastError("limit_exceeded", `You have ${MAX_WATCHERS_EACH} watchers. Stop some.`);
      this.#drop(ended);
    }
    const [session, share] = [visit.openLastingFiles(), this.#folders.shareFor(holderId)];
    const expiry = setTimeout(() => this.#drop(watcherId), UNASKED_LIFE_MS).unref();
    const close = () => {
      session.close();
      share.release();
    };
    const watcher: Watcher = { sandboxId: visit.sandbox.row.id, holderId, events: [], characters: 0, expiry, close };
    this.#all.set(watcherId, watcher);
    let isBegun = false;
    visit.atEnd(() => isBegun || this.#drop(watcherId));
    const watch = await FolderWatch.begin(new UserFiles(session, visit.user), path, asked, share);
    isBegun = true;
    gather(watcher, watch).catch((error) => {
      watcher.failure = error;
      close();
    });
    return { watcherId };
  }

  async #find(visit: Visit, rpc: Rpc): Promise<[id: string, watcher: Watcher]> {
    const { watcherId } = await rpc.read(WATCHER);
    const watcher = this.#all.get(watcherId);
    if (watcher?.sandboxId === visit.sandbox.row.id) return [watcherId, watcher];
    throw new HoldfastError("not_found", "There is no such watcher. It ends with the gateway: watch the folder again.");
  }

  async #take(visit: Visit, rpc: Rpc): Promise<object> {
    const [, watcher] = await this.#find(visit, rpc);
    if (watcher.failure && watcher.events.length === 0) throw watcher.failure;
    watcher.expiry.refresh();
    watcher.characters = 0;
    return { events: watcher.events.splice(0) };
  }

  async #remove(visit: Visit, rpc: Rpc): Promise<object> {
    this.#drop((await this.#find(visit, rpc))[0]);
    return {};
  }

  #drop(id: string): void {
    const watcher = this.#all.get(id);
    clearTimeout(watcher?.expiry);
    watcher?.close();
    this.#all.delete(id);
  }
}
