// Calls to a cluster's API server, in one namespace. The library finds the server and the credentials, and watches. Its
// generated clients are not used, as they open a connection for each call and never give one up.
import { Agent, type RequestOptions, request } from "node:https";
import { text } from "node:stream/consumers";
import type { KubeConfig, V1ListMeta, Watch } from "@kubernetes/client-node";
import { type ErrorCode, HoldfastError } from "../../../api/errors.ts";
import { deferred, sleep } from "../../../support/async.ts";
import { errorMessage } from "../../../support/failures.ts";
import { fieldsOf, parseJson, textOf } from "../../../support/json.ts";
import { printable } from "../../../support/text.ts";
import { loadKubernetes } from "../../bundles/load.ts";

const CALL_PATIENCE_MS = 20_000;
// This sees out a restart of the server.
const OUTAGE_PATIENCE_MS = 30_000;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
const CALLS_AT_ONCE = 32;
const PAGE_OBJECTS = 500;

const CODES: Record<number, ErrorCode> = {
  400: "invalid_argument",
  403: "permission_denied",
  404: "not_found",
  409: "already_exists",
  413: "limit_exceeded",
  422: "invalid_argument",
};

/** Its group and version, as in `apiVersion`, and its plural. */
export interface Kind {
  apiVersion: string;
  plural: string;
}

export const PODS: Kind = { apiVersion: "v1", plural: "pods" };
export const SECRETS: Kind = { apiVersion: "v1", plural: "secrets" };
export const CLAIMS: Kind = { apiVersion: "v1", plural: "persistentvolumeclaims" };
export const EVENTS: Kind = { apiVersion: "v1", plural: "events" };

type Query = Record<string, string>;

export class ApiFailure extends HoldfastError {
  /** 0 if the server gave no answer. */
  readonly status: number;

  constructor(status: number, said: string) {
    const isQuota = status === 403 && /(exceeded|failed) quota/.test(said);
    const start = status === 0 ? "The cluster's API server cannot be reached" : "The cluster refused";
    const wayOut = isQuota ? " Stop or remove something, or ask the cluster's operator for a larger quota." : "";
    const code = isQuota ? "limit_exceeded" : (CODES[status] ?? "unavailable");
    super(code, `${start}: ${printable(said).replace(/\.$/, "")}.${wayOut}`);
    this.status = status;
  }
}

export function nullIfStatus(status: number): (error: unknown) => null {
  return (error) => {
    if (error instanceof ApiFailure && error.status === status) return null;
    throw error;
  };
}

/** A quota's own bookkeeping can conflict, when many objects are made at once. */
function mayPass(error: unknown): boolean {
  if (!(error instanceof ApiFailure)) return false;
  const { status, message } = error;
  return status === 0 || status === 429 || status >= 500 || (status === 409 && message.includes("resourcequotas"));
}

export class ClusterApi {
  readonly #config: KubeConfig;
  readonly #watcher: Watch;
  readonly #namespace: string;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: CALLS_AT_ONCE });

  private constructor(config: KubeConfig, watcher: Watch, namespace: string) {
    [this.#config, this.#watcher, this.#namespace] = [config, watcher, namespace];
  }

  /** As its Pod's service account, or as KUBECONFIG says. */
  static async open(namespace: string): Promise<ClusterApi> {
    const library = await loadKubernetes();
    const config = new library.KubeConfig();
    config.loadFromDefault();
    if (config.getCurrentCluster()?.server.startsWith("https:"))
      return new ClusterApi(config, new library.Watch(config), namespace);
    const wayOut = "Run it in a Pod that has a service account's token, as the chart does";
    throw new HoldfastError("unsupported", `There is no cluster to be found here. ${wayOut}.`);
  }

  create<T>(kind: Kind, object: object, query: Query = {}): Promise<T> {
    return this.#call("POST", this.#pathOf(kind), query, object);
  }

  get<T>(kind: Kind, name: string): Promise<T | null> {
    return this.#call<T>("GET", `${this.#pathOf(kind)}/${name}`).catch(nullIfStatus(404));
  }

  /** It does nothing if that object has gone, even if another has its name by now. */
  async remove(kind: Kind, name: string, uid: string, gracePeriodSeconds?: number): Promise<void> {
    const options = { preconditions: { uid }, gracePeriodSeconds, propagationPolicy: "Background" };
    await this.#call("DELETE", `${this.#pathOf(kind)}/${name}`, {}, options)
      .catch(nullIfStatus(404))
      .catch(nullIfStatus(409));
  }

  /** By the page, so that only what `take` keeps is held. Resolves to the version from which a watch goes on. */
  async list<T>(kind: Kind, query: Query, take: (object: T) => void): Promise<string> {
    for (let page: Query = { limit: String(PAGE_OBJECTS) }; ; ) {
      type Page = { items: T[]; metadata: V1ListMeta & { continue?: string } };
      const { items, metadata } = await this.#call<Page>("GET", this.#pathOf(kind), { ...query, ...page });
      for (const item of items) take(item);
      if (!metadata.continue) return metadata.resourceVersion ?? "";
      page = { ...page, continue: metadata.continue };
    }
  }

  /** Resolves when the server ends it, or `signal` aborts. */
  async watch<T>(
    kind: Kind,
    query: Query,
    hear: (type: string, object: T) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const over = deferred<void>();
    const end = (error?: Error & { statusCode?: number }) =>
      error && !signal.aborted
        ? over.reject(new ApiFailure(error.statusCode ?? 0, errorMessage(error)))
        : over.resolve();
    const opening = this.#watcher.watch(this.#pathOf(kind), query, hear, end);
    const abort = () => {
      opening.then((watching) => watching.abort(), end);
      end();
    };
    opening.catch(end);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    return over.promise.finally(() => signal.removeEventListener("abort", abort));
  }

  /** Those that the cluster serves of an API group. */
  async versionsOf(group: string): Promise<string[]> {
    const found = await this.#call<{ versions: { version: string }[] }>("GET", `/apis/${group}`).catch(
      nullIfStatus(404),
    );
    return found?.versions.map(({ version }) => version) ?? [];
  }

  close(): void {
    this.#agent.destroy();
  }

  #pathOf({ apiVersion, plural }: Kind): string {
    return `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}/namespaces/${this.#namespace}/${plural}`;
  }

  /** Every object has a name of our choosing, so a call that is sent again does nothing twice. */
  async #call<T>(method: string, path: string, query: Query = {}, body?: object): Promise<T> {
    const deadline = performance.now() + OUTAGE_PATIENCE_MS;
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      try {
        return (await this.#send(method, `${path}?${new URLSearchParams(query)}`, body)) as T;
      } catch (error) {
        if (!mayPass(error) || performance.now() > deadline) throw error;
      }
      await sleep(pauseMs * (0.5 + Math.random()));
    }
  }

  async #send(method: string, path: string, body: object | undefined): Promise<unknown> {
    const content = Buffer.from(body ? JSON.stringify(body) : "");
    const headers = { "content-type": "application/json", "content-length": content.length, "user-agent": "holdfast" };
    const options: RequestOptions = { method, headers, timeout: CALL_PATIENCE_MS };
    await this.#config.applyToHTTPSOptions(options);
    const url = `${this.#config.getCurrentCluster()?.server}${path}`;
    const [status, said] = await new Promise<[number, string]>((resolve, reject) => {
      const call = request(url, { ...options, agent: this.#agent }, (response) =>
        text(response).then((answer) => resolve([response.statusCode ?? 0, answer]), reject),
      );
      call.on("timeout", () => call.destroy(new Error("it does not answer")));
      call.on("error", reject).end(content);
    }).catch((error) => Promise.reject(new ApiFailure(0, errorMessage(error))));
    const answer = parseJson(said);
    if (status < 300) return answer;
    throw new ApiFailure(status, textOf(fieldsOf(answer).message) || `HTTP ${status}`);
  }
}
