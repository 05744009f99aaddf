// Every org's hosts and terminals. They are held from the gateway's start, whether or not anyone is looking.
import type { Subject } from "../../api/workbench.ts";
import { logged } from "../../support/log.ts";
import type { Gateway } from "../gateway.ts";
import { Desk } from "./desk.ts";

// This finds the rows that went with a box, and whatever another gateway's lost notice was about.
const SYNC_EVERY_MS = 5000;

export class Workbench {
  readonly #gateway: Gateway;
  readonly #desks = new Map<string, Desk>();
  #timer: NodeJS.Timeout | undefined;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  async start(): Promise<void> {
    await this.findAll();
    this.#timer = setInterval(() => {
      for (const desk of this.#desks.values()) {
        if (desk.hosts.size + desk.terminals.size > 0) desk.sync().catch(logged("workbench_failed"));
      }
    }, SYNC_EVERY_MS);
  }

  /** Takes up every org that has anything. */
  async findAll(): Promise<void> {
    const { database } = this.#gateway;
    const query = database
      .selectFrom("hosts")
      .select("org_id")
      .union(database.selectFrom("terminals").select("org_id"));
    for (const { org_id } of await query.execute()) await this.of(org_id).sync().catch(logged("workbench_failed"));
  }

  of(orgId: string): Desk {
    const desk = this.#desks.get(orgId) ?? new Desk(this.#gateway, orgId);
    this.#desks.set(orgId, desk);
    return desk;
  }

  /** Tells the org's open pages, or one member's, to list something again. */
  announce(orgId: string, subject: Subject, memberId?: string): void {
    this.#desks.get(orgId)?.emit("changed", subject, memberId);
    void this.#gateway.peers?.tell({ about: "workbench", org: orgId, subject, member: memberId });
  }

  /** For another gateway's change. */
  hear(orgId: string, subject: string, memberId: string): void {
    if (subject) this.#desks.get(orgId)?.emit("changed", subject as Subject, memberId || undefined);
    else this.of(orgId).sync().catch(logged("workbench_failed"));
  }

  /** No terminal ends for it. */
  close(): void {
    clearInterval(this.#timer);
    for (const desk of this.#desks.values()) desk.close();
  }
}
