// One repository on one server: requests to it, signed in as it asks.
import { HoldfastError } from "../../api/errors.ts";
import { errorCode } from "../../support/failures.ts";
import { DOCKER_HUB, type RegistryName } from "../reference.ts";
import { FORBIDDEN, NOT_FOUND, reasonIn, statusFailure, UNAUTHORIZED } from "./refusals.ts";
import { Backoff, Setback } from "./retry.ts";
import { SignIn } from "./sign-in.ts";
import { plainHttpRefusal, type Reply, type Request, type Transport } from "./transport.ts";

const HUB_SERVER = "registry-1.docker.io";
/** One for the first challenge, and one for a token that ran out on the way. */
const MAX_CHALLENGES = 2;
/** There is always another to turn to. */
const MIRROR_TRIES = 2;

export interface Call extends Pick<Request, "method" | "headers" | "body"> {
  /** A path under the repository, or a URL that the registry gave. */
  to: string | URL;
  /** The statuses that the caller takes. */
  expect: readonly number[];
  /** Completes "when asked to …". */
  action: string;
  /** What is not there if the answer is 404. */
  subject?: string;
}

export function scopeOf({ repository }: RegistryName, actions: "pull" | "pull,push"): string {
  return `repository:${repository}:${actions}`;
}

export class Repository {
  /** The name that its credentials are kept under. A mirror's is its own, so it never gets the registry's. */
  readonly server: string;
  readonly #transport: Transport;
  readonly #signIn: SignIn;
  readonly #tries: number;
  #base: URL;

  constructor(transport: Transport, name: RegistryName, scopes: readonly string[], mirror?: URL) {
    const root = mirror ?? new URL(`https://${name.registry === DOCKER_HUB ? HUB_SERVER : name.registry}`);
    this.server = mirror?.host ?? name.registry;
    this.#transport = transport;
    this.#signIn = new SignIn(transport, this.server, scopes);
    this.#tries = mirror ? MIRROR_TRIES : transport.patience.tries;
    this.#base = new URL(`${root.origin}${root.pathname.replace(/(\/v2)?\/?$/, "")}/v2/${name.repository}/`);
  }

  backoff(): Backoff {
    return new Backoff({ ...this.#transport.patience, tries: this.#tries }, this.#transport.signal);
  }

  /** One try. It fails with a Setback if another is worth making. */
  async call(call: Call): Promise<Reply> {
    for (let challenges = 0; ; challenges++) {
      const authorization = await this.#signIn.authorization();
      const reply = await this.#send(call, authorization);
      if (call.expect.includes(reply.status)) return reply;
      const body = await reply.remark();
      // A server that the registry redirects to is told nothing, whatever it asks.
      if (reply.url.origin !== this.#base.origin) throw elsewhereFailure(reply, call);
      const mayAnswer = reply.status === UNAUTHORIZED && challenges < MAX_CHALLENGES;
      if (mayAnswer && (await this.#signIn.answer(reply, authorization))) continue;

      const reason = reasonIn(body, this.#signIn.secrets);
      if (reply.status === UNAUTHORIZED || reply.status === FORBIDDEN) throw await this.#signIn.denial(reason);
      if (reply.status !== NOT_FOUND || !call.subject) throw statusFailure(reply, call.action, reason);
      throw new HoldfastError("not_found", `${this.server} has no ${call.subject}.`);
    }
  }

  async #send(call: Call, value: string | undefined): Promise<Reply> {
    const base = this.#base;
    const authorization = value ? { origin: base.origin, value } : undefined;
    try {
      return await this.#transport.send({ ...call, url: new URL(call.to, base), authorization });
    } catch (error) {
      const plain = this.#plainAlternative(base, error);
      if (!plain) throw error;
      this.#base = plain;
      return this.#send(call, value);
    }
  }

  /** TLS is tried first everywhere. Only a server that has none is spoken to without, never one with a bad certificate. */
  #plainAlternative(base: URL, error: unknown): URL | null {
    if (base.protocol !== "https:" || this.#transport.hasReached(base) || error instanceof Setback) return null;
    const port = base.port || (this.server.endsWith(":443") ? "443" : "");
    const plain = new URL(`http://${base.hostname}${port && `:${port}`}${base.pathname}`);
    const isAllowed = this.#transport.access.allowsPlainHttp(plain);
    if (errorCode(error) === "protocol" && !isAllowed) throw plainHttpRefusal(plain);
    // With no port named, the plain one is another port.
    const hasNoTls = errorCode(error) === "protocol" || (errorCode(error) === "unavailable" && !port);
    return isAllowed && hasNoTls ? plain : null;
  }
}

/** A signed URL runs out, and the next try gets a new one. */
function elsewhereFailure(reply: Reply, { action }: Call): HoldfastError {
  const failure = statusFailure(reply, action);
  return reply.status === FORBIDDEN ? new Setback(failure.message) : failure;
}
