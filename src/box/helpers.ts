// Helper boots, which serve the files of boxes that are not up. Calls that overlap share one.
import { KeeperConnection } from "../keeper/connection.ts";
import { routeOver } from "../keeper/process.ts";
import { ignore, stayingAlive } from "../support/async.ts";
import type { BoxRef, FilesLease } from "./backend.ts";
import type { Driver } from "./driver.ts";

interface Shared {
  users: number;
  booted: Promise<{ connection: KeeperConnection; gone: Promise<void> } | null>;
}

export class Helpers {
  readonly #driver: Driver;
  readonly #shared = new Map<string, Shared>();
  #closedWith: Error | undefined;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  /** Null if something else has the box for now. */
  async lease({ id, spec }: BoxRef): Promise<FilesLease | null> {
    if (this.#closedWith) throw this.#closedWith;
    const boot = async () => {
      const helper = await this.#driver.bootHelper(id, spec);
      return helper && { connection: new KeeperConnection(helper.stream), gone: helper.gone };
    };
    const shared = this.#shared.get(id) ?? { users: 0, booted: boot() };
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
