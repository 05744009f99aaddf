// Answers in place of the daemon that E2B has in each sandbox, from the box's keeper.
import type { IncomingMessage } from "node:http";
import { HoldfastError } from "../../../api/errors.ts";
import type { OperationName } from "../../../api/operations/all.ts";
import { prepared } from "../../../store/prepared.ts";
import { abortable, deferred, ignore, LONGEST_TIMER_MS } from "../../../support/async.ts";
import { SECOND_MS } from "../../../support/durations.ts";
import { errorCode } from "../../../support/failures.ts";
import { textOf } from "../../../support/json.ts";
import type { Dispatcher } from "../../dispatch.ts";
import { CALLER_LEFT, presentable } from "../../failures.ts";
import type { Gateway } from "../../gateway.ts";
import { INERT_HEADERS } from "../../rest/answers.ts";
import { addressOf } from "../../rest/requests.ts";
import type { Exchange } from "../face.ts";
import { notOffered, SandboxGone, sendE2bFailure } from "../failures.ts";
import { isSandboxId } from "../sandbox.ts";
import { FILE_METHODS } from "./files.ts";
import type { Method, Stream } from "./method.ts";
import { Processes } from "./processes.ts";
import { deadlineExceeded, Rpc } from "./rpc.ts";
import { type Grant, SignedUrls } from "./signed-urls.ts";
import { download, upload } from "./transfers.ts";
import { Visit } from "./visit.ts";
import { Watchers } from "./watchers.ts";

// A stream outlasts a short pause. One that stayed open through a long one would keep its client from ever ending.
const PAUSE_CHECK_MS = 5 * SECOND_MS;
/** How a box's end shows to what was under way in it. */
const SIGNS_OF_AN_END = ["unavailable", "not_running", "not_found", "closed"];

const orgOfBox = prepared((queries, id: string) =>
  queries
    .selectFrom("boxes")
    .innerJoin("orgs", "orgs.id", "boxes.org_id")
    .select("orgs.name")
    .where("boxes.id", "=", id),
);

function userNameIn({ headers }: IncomingMessage): string {
  const [, encoded = ""] = /^Basic +(\S+)$/i.exec(textOf(headers.authorization)) ?? [];
  return Buffer.from(encoded, "base64").toString().replace(/:.*/s, "");
}

async function explained(visit: Visit, error: unknown): Promise<unknown> {
  const { signal } = visit.call;
  if (signal.aborted) return signal.reason;
  if (error instanceof SandboxGone || !SIGNS_OF_AN_END.includes(errorCode(error) ?? "")) return error;
  if (await visit.isOver()) return new SandboxGone(visit.sandbox.row.id);
  return errorCode(error) === "not_running" ? new SandboxGone(visit.sandbox.row.id, true) : error;
}

/** Ends it at the client's deadline, when the caller may not go on, and when the sandbox stays paused. */
async function follow(visit: Visit, rpc: Rpc, stream: Stream): Promise<object | undefined> {
  const [{ timeoutMs = Number.POSITIVE_INFINITY }, ended] = [rpc, deferred<never>()];
  let wasPaused = false;
  const check = async () => {
    const isPaused = !!(await visit.route.connect())?.state?.paused;
    if (isPaused && wasPaused) ended.reject(new SandboxGone(visit.sandbox.row.id, true));
    wasPaused = isPaused;
  };
  const timers = [setInterval(() => check().catch(ignore), PAUSE_CHECK_MS)];
  if (timeoutMs <= LONGEST_TIMER_MS) timers.push(setTimeout(() => ended.reject(deadlineExceeded()), timeoutMs));
  try {
    return await abortable(Promise.race([stream(), ended.promise]), visit.call.signal);
  } catch (error) {
    throw await explained(visit, error);
  } finally {
    for (const timer of timers) clearTimeout(timer);
    // The answer may wait long for a client that is not reading, and the box must not.
    visit.call.end(CALLER_LEFT);
  }
}

export class Envd {
  readonly #gateway: Gateway;
  readonly #dispatcher: Dispatcher;
  readonly #signedUrls: SignedUrls;
  readonly #methods: Map<string, Method>;

  constructor(gateway: Gateway, dispatcher: Dispatcher) {
    this.#gateway = gateway;
    this.#dispatcher = dispatcher;
    this.#signedUrls = new SignedUrls(gateway);
    const under = (service: string, methods: Record<string, Method>) =>
      Object.entries(methods).map(([name, method]): [string, Method] => [`POST /${service}/${name}`, method]);
    this.#methods = new Map([
      ...under("process.Process", new Processes().methods),
      ...under("filesystem.Filesystem", { ...FILE_METHODS, ...new Watchers().methods }),
    ]);
  }

  /** Never rejects. With no `id`, it can only be for a signed URL. */
  async answer(exchange: Exchange, id: string | null): Promise<void> {
    const { request, response, target } = exchange;
    const line = `${request.method} ${target.pathname}`;
    const method = this.#methods.get(line);
    const rpc = method && new Rpc(request, response);
    try {
      if (method && rpc) await this.#call(exchange, id, method, rpc);
      else await this.#serve(exchange, id, line);
    } catch (error) {
      if (this.#gateway.closing.aborted) response.destroy();
      else if (rpc) rpc.fail(presentable(error, "e2b"));
      else sendE2bFailure(response, presentable(error, "e2b"));
      request.resume();
    }
  }

  async #call(exchange: Exchange, id: string | null, [operation, handle]: Method, rpc: Rpc): Promise<void> {
    const how = { operation, userName: userNameIn(exchange.request) };
    const [visit, answer] = await this.#visit(
      exchange,
      await this.#grantOf(exchange, id),
      how,
      async (visit) => [visit, await handle(visit, rpc)] as const,
    );
    rpc.finish(typeof answer === "function" ? await follow(visit, rpc, answer as Stream) : answer);
  }

  async #serve(exchange: Exchange, id: string | null, line: string): Promise<void> {
    const { response, target } = exchange;
    if (line === "GET /health") {
      await this.#visit(
        exchange,
        await this.#grantOf(exchange, id),
        { operation: "sandboxes.get", wakes: false },
        async () => {},
      );
      response.writeHead(204, INERT_HEADERS).end();
      return;
    }
    const isRead = line === "GET /files";
    if (!isRead && line !== "POST /files")
      throw notOffered("other routes in a sandbox", "Holdfast's docs/e2b.md lists those that it has");
    const grant = target.searchParams.has("signature")
      ? await this.#signedUrls.grantOf(exchange, id, isRead ? "read" : "write")
      : await this.#grantOf(exchange, id);
    const how = {
      operation: isRead ? "files.download" : "files.upload",
      userName: target.searchParams.get("username") ?? "",
    } as const;
    await this.#visit(exchange, grant, how, (visit) => (isRead ? download : upload)(visit, exchange));
  }

  /** That a sandbox has gone is told to anyone, as its ports tell it too. */
  async #grantOf({ request }: Exchange, id: string | null): Promise<Grant> {
    const pass = textOf(request.headers["x-access-token"]);
    const tokenId = id && this.#gateway.e2bCredentials.read("access", id, pass);
    if (id && tokenId) return { id, tokenId };
    this.#dispatcher.admitStranger({ address: addressOf(request) });
    if (id) await this.#orgOf(id);
    const why = pass ? "That access token is not this sandbox's" : "An access token or a signature is needed";
    throw new HoldfastError("unauthenticated", `${why}. Sandbox.connect gives one.`);
  }

  async #orgOf(id: string): Promise<string> {
    const org = isSandboxId(id) && (await orgOfBox(this.#gateway.database, id));
    if (org) return org.name;
    throw new SandboxGone(id);
  }

  async #visit<T>(
    { request, over }: Exchange,
    { id, tokenId }: Grant,
    { operation, ...how }: { operation: OperationName; userName?: string; wakes?: boolean },
    work: (visit: Visit) => Promise<T>,
  ): Promise<T> {
    const from = { token: undefined, tokenId, address: addressOf(request), org: await this.#orgOf(id) };
    this.#signedUrls.remember({ id, tokenId });
    return this.#dispatcher.carryOut({ operation, over, named: { sandbox: id }, ...from }, async (call) => {
      const visit = await Visit.begin(call, id, how);
      return abortable(work(visit), call.signal).catch(async (error) => Promise.reject(await explained(visit, error)));
    });
  }
}
