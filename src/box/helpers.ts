// Helper boots, which serve the files of boxes that are not up. Calls that overlap share one.
import type { KeeperConnection } from "../keeper/connection.ts";
import { routeOver } from "../keeper/process.ts";
import { ignore, stayingAlive } from "../support/async.ts";
import type { FilesLease, Named } from "./backend.ts";

interface Shared {
  users: number;
  booted: Promise<{ connection: KeeperConnection; gone: Promise<void> } | null>;
}

/** Null if something else has the box for now. */
type Boot<Ref> = (box: Ref) => Shared["booted"];

export class Helpers<Ref extends Named> {
  readonly #boot: Boot<Ref>;
  readonly #shared = new Map<string, Shared>();
  #closedWith: Error | undefined;

  constructor(boot: Boot<Ref>) {
    this.#boot = boot;
  }

  /** Null if something else has the box for now. */
  async lease(box: Ref): Promise<FilesLease | null> {
    if (this.#closedWith) throw this.#closedWith;
    const { id } = box;
    const shared = this.#shared.get(id) ?? { users: 0, booted: this.#boot(box) };
    this.#shared.set(id, shared);
    shared.users++;
    const leave = () => --shared.users === 0 && this.#shared.delete(id);

    const helper = await shared.booted.catch((error) => {
      leave();
      throw error;
    });
    if (!helper) {
      leave();
      return null;
    }
    const { connection, gone } = helper;
    const route = routeOver(connection);
    return {
      route: { ...route, connect: () => (this.#closedWith ? Promise.reject(this.#closedWith) : route.connect()) },
      async release() {
        if (!leave()) return;
        connection.close();
        await stayingAlive(gone);
      },
    };
  }

  /** Calls that are under way fail with `reason`. */
  async close(reason: Error): Promise<void> {
    this.#closedWith = reason;
    const end = async ({ booted }: Shared) => {
      const helper = await booted.catch(ignore);
      helper?.connection.close(reason);
      await helper?.gone;
    };
    if (this.#shared.size > 0) await stayingAlive(Promise.all([...this.#shared.values()].map(end)));
  }
}
