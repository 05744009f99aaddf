// One run of the agent: what it needs is opened, used and closed, whichever way it ends.
import { setMaxListeners } from "node:events";
import type { AgentEvent, AgentOptions, AgentResult } from "../api/agent.ts";
import { HoldfastError } from "../api/errors.ts";
import type { Box } from "../box/box.ts";
import { Runtime } from "../box/runtime.ts";
import { abortable, ignore } from "../support/async.ts";
import { errorMessage, lastExplained } from "../support/failures.ts";
import { RunFailure } from "./failure.ts";
import { Loop } from "./loop.ts";
import { maskFor, type SecretMask } from "./mask.ts";
import { type McpServers, startMcpServers } from "./mcp/servers.ts";
import { ModelFailure } from "./model/failures.ts";
import { Model } from "./model/model.ts";
import { isBoxed, type Plan, planOf } from "./plan.ts";
import { systemPrompt } from "./prompt.ts";
import { Session } from "./sessions/session.ts";
import { Permissions } from "./tools/permissions.ts";
import { Toolbox } from "./tools/toolbox.ts";
import type { OwnFiles } from "./workplace/guards.ts";
import { HostWorkplace } from "./workplace/host.ts";
import { lodge } from "./workplace/tenancy.ts";
import type { Leavings, Workplace } from "./workplace/workplace.ts";

/** What the CLI adds to a run. */
export interface Extras {
  ownFiles?: OwnFiles;
  /** Called once the tools are done with a box, while it still runs. */
  onLeave?(box: Box): Promise<void>;
}

function failureOf(thrown: unknown): RunFailure {
  const error = lastExplained(thrown);
  if (error instanceof RunFailure || error instanceof ModelFailure) return error;
  if (!(error instanceof HoldfastError)) {
    return new RunFailure("infrastructure_error", "internal", `Unexpected error: ${(error as Error)?.stack ?? error}`);
  }
  return new RunFailure(
    "infrastructure_error",
    error.code === "invalid_argument" ? "invalid_input" : "state",
    error.message,
  );
}

class Run {
  readonly #plan: Plan;
  readonly #extras: Extras;
  readonly #mask: SecretMask;
  readonly #model: Model;
  readonly #loop: Loop;
  readonly #stop = new AbortController();
  readonly #listening = new Set<Promise<unknown>>();
  #place: Workplace | undefined;
  #servers: McpServers | undefined;

  constructor(plan: Plan, extras: Extras) {
    this.#plan = plan;
    this.#extras = extras;
    this.#mask = maskFor(plan.endpoint);
    this.#model = new Model(plan.endpoint, this.#mask, this.#emit);
    const { signal } = this.#stop;
    setMaxListeners(0, signal); // every call that is under way listens
    const drained = () => abortable(Promise.all(this.#listening).then(ignore), signal);
    this.#loop = new Loop({ plan, model: this.#model, mask: this.#mask, signal, emit: this.#emit, drained });
  }

  async toItsEnd(): Promise<AgentResult> {
    const startedAt = Date.now();
    const { mode, prompt = "" } = this.#plan;
    const session = mode === "no-tools" ? undefined : await Session.open(this.#plan);
    if (this.#mask.finds(prompt)) this.#warn("The prompt has the key in it, which the model gets masked.");
    let failure = await this.#untilStopped(() =>
      session ? this.#work(session) : this.#loop.answer(this.#mask.data(prompt)),
    );

    const { box, patch } = await this.#close().catch((error): Leavings => {
      if (failure) this.#warn(errorMessage(error));
      failure ??= failureOf(error);
      return { box: null, patch: null };
    });
    const masked = patch && this.#mask.bytes(patch);
    if (patch && !masked?.equals(patch))
      this.#warn("The patch had the key in it. That is masked, so it may not apply.");
    const result: AgentResult = {
      status: !failure ? "completed" : failure.reason === "canceled" ? "interrupted" : "failed",
      reason: failure?.reason ?? "resolved",
      error: failure ? { category: failure.category, message: this.#mask.text(failure.message) } : null,
      ...this.#loop.tally,
      sessionId: session?.hasBegun ? session.id : null,
      box,
      patch: masked,
      durationMs: Date.now() - startedAt,
      messageCount: session?.messages.length ?? 1 + this.#loop.tally.turns,
    };
    session?.close(result);
    return result;
  }

  /** Resolves to the first cause of a failure: whatever fails after an abort fails because of it. */
  async #untilStopped(work: () => Promise<void>): Promise<RunFailure | undefined> {
    const { signal, timeoutMs = 0 } = this.#plan;
    const interrupt = () => this.#fail(new RunFailure("canceled", "state", "The run was interrupted."));
    const late = new RunFailure(
      "timeout",
      "timeout",
      `The run reached its limit of ${timeoutMs / 1000} s (--timeout).`,
    );
    const timer = timeoutMs > 0 ? setTimeout(this.#fail, timeoutMs, late) : undefined;
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    await work().catch(this.#fail);
    clearTimeout(timer);
    signal?.removeEventListener("abort", interrupt);
    const failure: RunFailure | undefined = this.#stop.signal.reason;
    // What has been left in the background stops too.
    this.#stop.abort();
    return failure;
  }

  async #work(session: Session): Promise<void> {
    const [plan, mask, { signal }] = [this.#plan, this.#mask, this.#stop];
    const warn = this.#warn;
    signal.throwIfAborted();
    // Each is waited for even if another fails, so that it can be closed.
    await Promise.all([
      this.#openPlace(session).then((place) => (this.#place = place), this.#fail),
      startMcpServers(plan.mcpServers, { mask, signal, warn }).then((servers) => (this.#servers = servers), this.#fail),
      this.#model.load().catch(this.#fail),
    ]);
    signal.throwIfAborted();
    const [place, servers] = [this.#place as Workplace, this.#servers as McpServers];

    const system = mask.data(await systemPrompt(plan, servers.remarks, { place, signal, warn }));
    const toolbox = new Toolbox(servers.tools, await Permissions.of(plan, place), this.#fail);
    session.begin(plan, mask.data(plan.prompt));
    this.#emit({ type: "session", id: session.id, resumed: session.isResumed });
    await this.#loop.work({ session, place, toolbox, system });
  }

  async #openPlace(session: Session): Promise<Workplace> {
    const [plan, mask] = [this.#plan, this.#mask];
    const withheld = Object.keys(plan.env).filter((name) => mask.finds(plan.env[name] ?? ""));
    if (withheld.length > 0) this.#warn(`Commands do not get ${withheld.join(", ")}, which would give them a key.`);
    if (!isBoxed(plan.sandbox)) {
      return new HostWorkplace(plan.workspace, session.folder, mask.without({ ...process.env, ...plan.env }));
    }
    session.makeStateFolder();
    const { ownFiles = { secret: [], fixed: [] }, onLeave = async () => {} } = this.#extras;
    return lodge(await Runtime.open({ home: plan.home, onWarning: this.#warn }), {
      plan,
      session,
      mask,
      signal: this.#stop.signal,
      warn: this.#warn,
      ownFiles: { ...ownFiles, secret: [...ownFiles.secret, ...session.hidden, plan.stateFolder] },
      onLeave,
    });
  }

  async #close(): Promise<Leavings> {
    this.#model.close();
    const closingServers = this.#servers?.close();
    try {
      return (await this.#place?.close()) ?? { box: null, patch: null };
    } finally {
      await closingServers;
    }
  }

  readonly #fail = (error: unknown): void => this.#stop.abort(failureOf(error));

  readonly #warn = (message: string): void => this.#emit({ type: "warning", message });

  readonly #emit = (event: AgentEvent): void => {
    const refuse = (error: unknown) =>
      this.#fail(new RunFailure("infrastructure_error", "internal", errorMessage(error)));
    try {
      const answer = this.#plan.onEvent?.(this.#mask.data(event));
      if (!(answer instanceof Promise)) return;
      const heard: Promise<unknown> = answer.catch(refuse).finally(() => this.#listening.delete(heard));
      this.#listening.add(heard);
    } catch (error) {
      refuse(error);
    }
  };
}

/** It throws only if the options are wrong, or the session cannot be resumed. Any later failure is in the result. */
export async function runAgent(options: AgentOptions, extras: Extras = {}): Promise<AgentResult> {
  return new Run(planOf(options), extras).toItsEnd();
}
