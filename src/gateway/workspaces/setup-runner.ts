// Runs workspaces' setup scripts, and follows each to its real end. The keeper has the process, its output and its
// exit, under an id that the record tells, so any gateway can take over from one that has died.
import type { ExitStatus } from "../../api/types.ts";
import { execCommand } from "../../box/commands.ts";
import { isUp } from "../../box/describe.ts";
import type { BoxRecord } from "../../box/store.ts";
import { HeadAndTail } from "../../keeper/collect.ts";
import { KeeperProcess } from "../../keeper/process.ts";
import { Pacing, type ValueOf } from "../../keeper/protocol.ts";
import { transact } from "../../store/database.ts";
import { ignore, sleep } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { logFailure } from "../../support/log.ts";
import { audit, GATEWAY } from "../audit.ts";
import type { Gateway } from "../gateway.ts";
import { replace, withRootFiles } from "./furnish.ts";
import { PROFILE, RUN_FOLDER } from "./profile.ts";
import { changeWorkspace, rootOf, type Workspace } from "./record.ts";
import { hasRoot } from "./roots.ts";
import { nextSetup, type SetupEvent } from "./setup-state.ts";

const SCRIPT_FILE = `${RUN_FOLDER}/setup`;
const MAX_LOG_BYTES = 512 * 1024;
const RETRY_MS = 2000;
// The shell runs a script with no "#!" itself.
const COMMAND = ["sh", "-c", `exec 2>&1; [ -r ${PROFILE} ] && . ${PROFILE}; exec ${SCRIPT_FILE}`];
const ROOT = { name: "root", uid: 0, gid: 0, home: "/root" };

function processId(run: number): string {
  return `setup-${run}`;
}

export class SetupRunner {
  readonly #gateway: Gateway;
  /** By workspace: the run that is followed, and what it has written. */
  readonly #followed = new Map<string, { run: number; log: HeadAndTail; over: Promise<void> }>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /**
   * Begins a script that is pending, if the workspace is up, or follows one that runs. It needs the workspace's turn.
   */
  async advance(workspace: Workspace): Promise<void> {
    const { state } = workspace.setup;
    if (state !== "pending" && state !== "running") return;
    const root = await rootOf(this.#gateway.database, workspace);
    const begun = state === "pending" ? await this.#begin(workspace, root) : workspace;
    const { runs: run, generation } = begun.setup;
    if (generation === null || this.#followed.get(workspace.id)?.run === run) return;
    const entry = { run, log: new HeadAndTail(MAX_LOG_BYTES), over: Promise.resolve() };
    this.#followed.set(workspace.id, entry);
    entry.over = this.#follow(workspace, root, generation, entry).then(() => {
      if (this.#followed.get(workspace.id) === entry) this.#followed.delete(workspace.id);
    });
  }

  /** Of a run that is under way. If it is another gateway that follows it, the keeper is asked. */
  async logSoFar(workspace: Workspace): Promise<string | undefined> {
    const { state, runs, generation } = workspace.setup;
    if (state !== "running" || generation === null) return undefined;
    const followed = this.#followed.get(workspace.id);
    if (followed?.run === runs) return followed.log.text();
    const root = await rootOf(this.#gateway.database, workspace);
    const log = new HeadAndTail(MAX_LOG_BYTES);
    await this.#attach(root, generation, runs, Pacing.snapshot, log).read;
    return log.text();
  }

  /** For a workspace that has just stopped: resolves when the record says what that did to its script. */
  async settled(id: string): Promise<void> {
    await this.#followed.get(id)?.over;
  }

  /** The process comes before the record. If that is lost, the same id is asked for again, which only attaches. */
  async #begin(workspace: Workspace, root: BoxRecord): Promise<Workspace> {
    const tenant = this.#gateway.tenants.of(workspace.orgId);
    const { status, generation } = await tenant.lifecycle.inspect(root);
    if (status !== "running") return workspace;
    try {
      await withRootFiles(tenant, root, generation, (session) =>
        replace(session, SCRIPT_FILE, workspace.script ?? "", 0o700),
      );
      const how = { cwd: "/", env: { DEBIAN_FRONTEND: "noninteractive" }, timeoutMs: workspace.scriptTimeoutMs };
      const command = execCommand(root.spec, COMMAND, { ...how, user: hasRoot(tenant, root) ? ROOT : undefined });
      const request = { id: processId(workspace.setup.runs + 1), pacing: Pacing.following, command, keeps: true };
      const process = new KeeperProcess(tenant.lifecycle.route(root, generation), request);
      await process.opened.finally(() => process.detach());
    } catch (error) {
      if (errorCode(error) === "closed") throw error;
      return this.#record(workspace, { type: "unstartable", why: errorMessage(error) }, "");
    }
    return this.#record(workspace, { type: "began", generation }, "");
  }

  async #follow(
    workspace: Workspace,
    root: BoxRecord,
    generation: number,
    entry: { run: number; log: HeadAndTail },
  ): Promise<void> {
    const { closing } = this.#gateway;
    const { run } = entry;
    while (!closing.aborted) {
      try {
        entry.log = new HeadAndTail(MAX_LOG_BYTES);
        const exit = await this.#endOf(root, generation, run, entry.log);
        await this.#record(
          workspace,
          exit ? { type: "ended", run, exit } : { type: "vanished", run },
          entry.log.text(),
        );
        return;
      } catch (error) {
        if (closing.aborted || errorCode(error) === "not_found") return;
        // A keeper that does not answer may still be running the script.
        logFailure("setup_unfollowed", error, { workspace: workspace.name });
        await sleep(RETRY_MS);
      }
    }
  }

  /** `read` resolves when all of its output that `pacing` asks for is in `log`. */
  #attach(root: BoxRecord, generation: number, run: number, pacing: ValueOf<typeof Pacing>, log: HeadAndTail) {
    const route = this.#gateway.tenants.of(root.scope).lifecycle.route(root, generation);
    const process = new KeeperProcess(route, { id: processId(run), pacing, keeps: true });
    const read = new Promise((resolve) =>
      process.stdout.on("data", (bytes: Buffer) => log.add(bytes)).on("close", resolve),
    );
    return { process, read };
  }

  /** Null if it is gone, or went with its root. */
  async #endOf(root: BoxRecord, generation: number, run: number, log: HeadAndTail): Promise<ExitStatus | null> {
    const { lifecycle } = this.#gateway.tenants.of(root.scope);
    const { process, read } = this.#attach(root, generation, run, Pacing.following, log);
    const exit = await process
      .wait()
      .catch((error) => (errorCode(error) === "not_found" ? null : Promise.reject(error)));
    await read;
    if (!exit?.signal || exit.timedOut) return exit;
    const [stored, info] = [
      await this.#gateway.store.get(root.scope, root.name),
      await lifecycle.inspect(root).catch(ignore),
    ];
    return stored?.record.intent.wanted === "up" && info && isUp(info) && info.generation === generation ? exit : null;
  }

  #record({ id, orgId, name }: Workspace, event: SetupEvent, log: string): Promise<Workspace> {
    return transact(this.#gateway.database, (queries) =>
      changeWorkspace(queries, id, async (now) => {
        const setup = nextSetup(now.setup, event, Date.now());
        if (setup === now.setup) return {};
        await queries
          .updateTable("workspaces")
          .set({ setup_log: log.replaceAll("\0", "\ufffd") })
          .where("id", "=", id)
          .execute();
        const detail = { id, state: setup.state, run: setup.runs, exit_code: setup.exitCode };
        await audit(queries, { orgId, actor: GATEWAY, action: "workspaces.setup", target: name, detail });
        return { setup };
      }),
    );
  }
}
