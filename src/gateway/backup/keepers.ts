// What the boxes on this machine have come to since a backup was made.
import { readdirSync } from "node:fs";
import { BOXES_FOLDER } from "../../box/drivers/namespace/plan.ts";
import type { HomeAccess } from "../../box/home-access.ts";
import { ANSWER_PATIENCE_MS } from "../../box/lookout.ts";
import type { NetworkSpec } from "../../box/network/spec.ts";
import { KeeperConnection } from "../../keeper/connection.ts";
import { SupervisorLink } from "../../keeper/supervision.ts";
import { MAX_KEEPERS_TERM } from "../../pool/placement.ts";
import { deferred, ignore, stayingAlive, within } from "../../support/async.ts";
import { unless } from "../../support/failures.ts";

export interface Presence {
  /** 0 if its state cannot be read. */
  generation: number;
  isRunning: boolean;
}

/** Null for a box that has never booted here. */
export async function presenceOf({ driver }: HomeAccess, id: string): Promise<Presence | null> {
  const observed = await driver.observe(id).catch(() => ({ generation: 0, ending: null }));
  if (!observed) return null;
  return { generation: observed.generation, isRunning: !observed.ending && !!(await driver.dial(id))?.destroy() };
}

export function boxFolders({ home }: HomeAccess): string[] {
  return unless(["ENOENT"], () => readdirSync(`${home}/${BOXES_FOLDER}`)) ?? [];
}

export interface Standing {
  term: number;
  revision: number;
}

/**
 * Takes the keeper's next term, and leaves at once. That fences whoever still serves it by a policy that has been lost,
 * and resets its connections. Undefined if it does not answer.
 */
export async function takeStanding({ driver }: HomeAccess, id: string): Promise<Standing | undefined> {
  const [stream, heard] = [await driver.dial(id), deferred<Standing | undefined>()];
  if (!stream) return undefined;
  const link: SupervisorLink = new SupervisorLink(stream, {
    onAsk: ignore,
    // A guest's keeper can say anything.
    onPolicy: ({ revision }) =>
      heard.resolve({ term: Math.min(link.term, MAX_KEEPERS_TERM), revision: Math.min(revision, MAX_KEEPERS_TERM) }),
  });
  void link.connection.closed.then(() => heard.resolve(undefined));
  return stayingAlive(within(ANSWER_PATIENCE_MS, heard.promise)).finally(() => link.connection.close());
}

/** With no supervisor, a keeper takes it at once. */
export async function announce({ driver }: HomeAccess, id: string, network: NetworkSpec): Promise<void> {
  const stream = await driver.dial(id);
  if (!stream) return;
  const [keeper, { revision, hostPorts, programs }] = [new KeeperConnection(stream), network];
  const revising = keeper.revise({ revision, hostPorts, programs, standing: false });
  await within(ANSWER_PATIENCE_MS, revising.catch(ignore)).finally(() => keeper.close());
}
