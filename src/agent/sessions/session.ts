// A conversation and its transcript. Each message is in the file before anything is done about it.
import { once } from "node:events";
import { closeSync, ftruncateSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import type { AgentResult } from "../../api/agent.ts";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, errorMessage, explained, invalid } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { quoted, randomId, shortHash } from "../../support/text.ts";
import { RunFailure } from "../failure.ts";
import type { AssistantMessage, Message } from "../messages.ts";
import { parseBaseUrl } from "../model/endpoint.ts";
import type { Plan } from "../plan.ts";
import { findSession, transcriptPath } from "./catalog.ts";
import { type Entry, entriesIn, type PlaceKind, type RunStart, TRANSCRIPT_VERSION } from "./records.ts";

const TITLE_CHARACTERS = 200;
const UNANSWERED =
  "The run was killed during this call. It was not made again: check what it did before you repeat it.";
const FLAGS_OF: Record<Exclude<PlaceKind, "workspace">, string> = {
  review: "--review",
  image: "--image and --workdir",
  box: "--box",
};

function placeKindOf({ box, workdir, review }: Plan): PlaceKind {
  if (typeof box === "string") return "box";
  return workdir !== undefined ? "image" : review ? "review" : "workspace";
}

/**
 * Node has no flock(). But only one process can listen at an abstract socket's name, and Linux frees that when the
 * process dies. Resolves to the way to let go.
 */
async function claim(id: string, folder: string): Promise<() => void> {
  if (process.platform !== "linux") return ignore;
  const server = createServer((socket) => socket.destroy()).unref();
  await once(
    server.listen({ path: `\0holdfast-session-${id}-${shortHash(realPath(folder))}`, exclusive: true }),
    "listening",
  ).catch((error) => {
    // Some other sandbox may forbid such sockets.
    if (errorCode(error) !== "EADDRINUSE") return;
    throw new HoldfastError("in_use", `Another run is using the session ${id}. Wait for it to end, or stop it.`);
  });
  return () => void server.close(ignore);
}

export class Session {
  readonly id: string;
  /** It holds the transcript, and whatever else is kept of the session. */
  readonly folder: string;
  readonly isResumed: boolean;
  /** What this run or an earlier one was told to hide. */
  hidden: string[] = [];
  readonly #path: string;
  #messages: Message[] = [];
  #fd: number | undefined;
  #failure: RunFailure | undefined;
  #release: () => void = ignore;

  private constructor(stateFolder: string, id: string, isResumed: boolean) {
    this.id = id;
    this.isResumed = isResumed;
    this.#path = transcriptPath(stateFolder, id);
    this.folder = dirname(this.#path);
  }

  /** Nothing is written for the run until `begin`. */
  static async open(plan: Plan): Promise<Session> {
    const { stateFolder, resume, workspace } = plan;
    const session = new Session(
      stateFolder,
      resume ? await findSession(stateFolder, resume, workspace) : randomId(),
      !!resume,
    );
    session.#release = await claim(session.id, stateFolder);
    try {
      if (resume) await session.#load(plan);
      session.hidden = [...new Set([...session.hidden, ...((typeof plan.box === "object" && plan.box.hide) || [])])];
      return session;
    } catch (error) {
      session.close();
      throw error;
    }
  }

  /** A box can be kept only from a folder that is there. */
  makeStateFolder(): void {
    this.#writing(() => mkdirSync(dirname(this.folder), { recursive: true, mode: 0o700 }));
  }

  get messages(): readonly Message[] {
    return this.#messages;
  }

  get hasBegun(): boolean {
    return this.#fd !== undefined;
  }

  /** `prompt` has been masked. */
  begin(plan: Plan, prompt: string | undefined): void {
    const { workspace, endpoint, sandbox, workdir } = plan;
    const at = new Date().toISOString();
    if (!this.isResumed) {
      this.#writing(() => {
        mkdirSync(this.folder, { recursive: true, mode: 0o700 });
        this.#fd = openSync(this.#path, "ax", 0o600);
      });
      const title = (prompt ?? "").slice(0, TITLE_CHARACTERS).toWellFormed();
      this.#append({ type: "session", version: TRANSCRIPT_VERSION, id: this.id, workspace, createdAt: at, title });
    }
    const { name, api = "openai", model, url } = endpoint;
    const server = { provider: name ?? api, model, host: parseBaseUrl(url).hostname };
    this.#append({ type: "run", at, ...server, sandbox, hide: this.hidden, place: placeKindOf(plan), workdir });

    const { asking, results } = this.#lastTurn();
    for (const { id, name } of asking?.calls.filter((call) => !results.some((result) => result.id === call.id)) ?? []) {
      this.add({ role: "tool", id, name, output: UNANSWERED, isError: true });
    }
    if (prompt) this.add({ role: "user", text: prompt });
    else if (this.#messages.at(-1)?.role === "assistant") this.add({ role: "user", text: "Go on.", origin: "notice" });
  }

  add(message: Message): void {
    this.#append({ type: "message", message });
    this.#remember(message);
  }

  replace(messages: Message[]): void {
    this.#append({ type: "compaction", messages });
    this.#messages = messages;
  }

  close(result?: AgentResult): void {
    this.#release();
    if (this.#fd === undefined) return;
    try {
      const at = new Date().toISOString();
      if (result) this.#append({ type: "end", at, status: result.status, reason: result.reason, usage: result.usage });
    } catch {
      // Resuming does not need that line.
    }
    closeSync(this.#fd);
  }

  #lastTurn() {
    const at = this.#messages.findLastIndex(({ role }) => role !== "tool");
    const asking = this.#messages[at]?.role === "assistant" ? (this.#messages[at] as AssistantMessage) : undefined;
    return { asking, results: this.#messages.slice(at + 1).filter((message) => message.role === "tool") };
  }

  /** Results are written as they come, but some servers want them in the order of their calls. */
  #remember(message: Message): void {
    if (message.role !== "tool") return void this.#messages.push(message);
    const { asking, results } = this.#lastTurn();
    const rank = (id: string) => asking?.calls.findIndex((call) => call.id === id) ?? 0;
    const own = rank(message.id);
    const later = results.length - 1 - results.findLastIndex(({ id }) => rank(id) <= own);
    this.#messages.splice(this.#messages.length - later, 0, message);
  }

  async #load(plan: Plan): Promise<void> {
    let [length, workspace] = [0, ""];
    let last: RunStart | undefined;
    for await (const { entry, end } of entriesIn(this.#path)) {
      length = end;
      if (entry.type === "session") workspace = entry.workspace;
      if (entry.type === "run") last = entry;
      if (entry.type === "message") this.#remember(entry.message);
      if (entry.type === "compaction") this.#messages = entry.messages;
    }

    const cannot = (why: string) => invalid(`Cannot resume the session ${this.id}: ${why}`);
    if (!last || this.#messages.length === 0) throw cannot("it was killed before it had begun. Begin a new one.");
    const { place, workdir, sandbox, hide } = last;
    this.hidden = hide;
    if (sandbox === "read-only" && !plan.given.sandbox)
      throw cannot("it ran with --sandbox read-only. Give that again, or another.");
    // The model would take its earlier changes for made, and go on in a folder that does not have them.
    if (place !== "workspace" && place !== placeKindOf(plan))
      throw cannot(`it ran with ${FLAGS_OF[place]}. Give the same again.`);
    if (place === "image" && workdir !== plan.workdir)
      throw cannot(`it ran with --workdir ${quoted(workdir ?? "")}. Give the same again.`);
    if (workspace !== plan.workspace && !plan.given.workspace && (place === "workspace" || place === "review")) {
      throw cannot(`it worked in ${quoted(workspace)}. Give that, or its new place, with --workspace.`);
    }
    this.#writing(() => {
      this.#fd = openSync(this.#path, "a");
      ftruncateSync(this.#fd, length);
    });
  }

  /** Nothing is added after a write that failed, since only a last line may be torn. */
  #append(entry: Entry): void {
    if (this.#failure) throw this.#failure;
    this.#writing(() => writeFileSync(this.#fd ?? -1, `${JSON.stringify(entry)}\n`));
  }

  #writing(work: () => void): void {
    try {
      work();
    } catch (error) {
      const cause = errorMessage(explained(`write the transcript ${quoted(this.#path)}`, error));
      const advice = "HOLDFAST_HOME or CODEWHALE_HOME says where it goes.";
      this.#failure = new RunFailure("infrastructure_error", "state", `${cause} ${advice}`);
      throw this.#failure;
    }
  }
}
