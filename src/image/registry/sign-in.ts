// Answers a registry's challenges: with a password, or with a token from the server that it names.
import { HoldfastError } from "../../api/errors.ts";
import { errorMessage } from "../../support/failures.ts";
import { fieldsOf, parseJson, textOf } from "../../support/json.ts";
import { DOCKER_HUB } from "../reference.ts";
import type { Credentials } from "./access.ts";
import { type Challenge, parseChallenges } from "./challenge.ts";
import { FORBIDDEN, statusFailure, UNAUTHORIZED } from "./refusals.ts";
import type { Reply, Request, Transport } from "./transport.ts";

const MAX_TOKEN_REPLY_BYTES = 1024 ** 2;
/** What the token protocol says of a token that does not say. */
const USUAL_LIFE_SECONDS = 60;
/** A token is renewed this far into its life, so that an upload is seldom sent only to be refused. */
const SHARE_OF_LIFE = 0.9;
/** A server can ask for a new token with every request, and only the last few can still be in use. */
const TOKENS_KEPT = 16;
const BAD_REQUEST = 400;

interface Grant {
  /** Of the Authorization header. */
  value: string | undefined;
  renewAt: number;
}

export class SignIn {
  readonly #secrets = new Set<string>();
  #tokens: string[] = [];
  readonly #transport: Transport;
  readonly #registry: string;
  readonly #scopes: readonly string[];
  #credentials: Promise<Credentials | null> | undefined;
  #credentialsFailure = "";
  #challenger: Reply | undefined;
  #grant: Grant = { value: undefined, renewAt: Number.POSITIVE_INFINITY };
  #renewal: Promise<void> | undefined;

  /** The first scope is the one that is needed, as in "repository:library/alpine:pull". */
  constructor(transport: Transport, registry: string, scopes: readonly string[]) {
    this.#transport = transport;
    this.#registry = registry;
    this.#scopes = scopes;
  }

  /** What has been sent and must never be shown. */
  get secrets(): string[] {
    return [...this.#secrets, ...this.#tokens];
  }

  async authorization(): Promise<string | undefined> {
    if (this.#challenger && performance.now() > this.#grant.renewAt) await this.#renew(this.#challenger);
    return this.#grant.value;
  }

  /** After `refused` got this 401. Resolves to whether there is now something else to try. */
  async answer(reply: Reply, refused: string | undefined): Promise<boolean> {
    this.#challenger = reply;
    if (this.#grant.value === refused) await this.#renew(reply);
    return this.#grant.value !== refused;
  }

  async denial(reason = ""): Promise<HoldfastError> {
    const [, repository, actions] = this.#scopes[0]?.split(":") ?? [];
    const login = `\`docker login${this.#registry === DOCKER_HUB ? "" : ` ${this.#registry}`}\``;
    const advice = (await this.#credentials)
      ? `Check its name and your account's rights, or sign in again with ${login}.`
      : `Check its name, or sign in with ${login}.${this.#credentialsFailure}`;
    const what =
      actions === "pull"
        ? `has no ${repository}, or does not let you pull it`
        : `does not let you push to ${repository}`;
    return new HoldfastError("permission_denied", `${this.#registry} ${what}.${reason} ${advice}`);
  }

  /** Requests that are refused together share one new token. */
  #renew(reply: Reply): Promise<void> {
    this.#renewal ??= this.#grantFor(reply)
      .then((grant) => {
        this.#grant = grant;
      })
      .finally(() => {
        this.#renewal = undefined;
      });
    return this.#renewal;
  }

  async #grantFor(reply: Reply): Promise<Grant> {
    const challenges = parseChallenges(reply.header("www-authenticate") ?? "");
    const offered = (wanted: string) => challenges.find(({ scheme }) => scheme === wanted);
    const credentials = await this.#lookUp();
    const lasting = (value?: string) => ({ value, renewAt: Number.POSITIVE_INFINITY });
    const bearer = offered("bearer");
    if (!bearer) return lasting(offered("basic") && this.#basic(credentials));
    if (credentials && "bearer" in credentials) return lasting(this.#bearer(credentials.bearer));

    const askedAt = performance.now();
    const answer = await this.#askForToken(this.#tokenRequest(reply.url, bearer, credentials));
    const seconds = Number(answer.expires_in) > 0 ? Number(answer.expires_in) : USUAL_LIFE_SECONDS;
    const value = this.#bearer(textOf(answer.token) || textOf(answer.access_token));
    return { value, renewAt: askedAt + seconds * 1000 * SHARE_OF_LIFE };
  }

  /** A public image needs none, so a failure to get them is only told with a denial. */
  #lookUp(): Promise<Credentials | null> {
    this.#credentials ??= this.#transport.access.credentials(this.#registry, this.#transport.signal).catch((error) => {
      this.#credentialsFailure = ` ${errorMessage(error)}`;
      return null;
    });
    return this.#credentials;
  }

  #secret(text: string): string {
    if (text) this.#secrets.add(text);
    return text;
  }

  #basic(credentials: Credentials | null): string | undefined {
    if (!credentials || !("username" in credentials)) return undefined;
    const pair = `${credentials.username}:${this.#secret(credentials.password)}`;
    return `Basic ${this.#secret(Buffer.from(pair).toString("base64"))}`;
  }

  #bearer(token: string): string {
    if (!/^[!-~]+$/.test(token)) {
      throw new HoldfastError("protocol", `The sign-in to ${this.#registry} gave no token that can be used.`);
    }
    this.#tokens = [...this.#tokens, token].slice(-TOKENS_KEPT);
    return `Bearer ${token}`;
  }

  #tokenRequest(registry: URL, { parameters }: Challenge, credentials: Credentials | null): Request {
    const realm = parameters.get("realm") ?? "";
    const url = URL.canParse(realm) ? new URL(realm) : null;
    const schemes = this.#transport.access.allowsPlainHttp(registry) ? ["https:", "http:"] : ["https:"];
    if (!url || !schemes.includes(url.protocol)) {
      throw new HoldfastError(
        "protocol",
        `${this.#registry} names no https server to sign in at. Tell whoever runs it.`,
      );
    }
    const scopes = [...new Set([...this.#scopes, ...(parameters.get("scope")?.match(/\S+/g) ?? [])])];
    const service = parameters.get("service");
    if (credentials && "identityToken" in credentials) {
      const form = new URLSearchParams({
        grant_type: "refresh_token",
        refresh_token: this.#secret(credentials.identityToken),
        client_id: "holdfast",
        scope: scopes.join(" "),
        ...(service && { service }),
      });
      const headers = { "Content-Type": "application/x-www-form-urlencoded" };
      return { method: "POST", url, headers, body: Buffer.from(form.toString()) };
    }
    if (service) url.searchParams.set("service", service);
    for (const scope of scopes) url.searchParams.append("scope", scope);
    const value = this.#basic(credentials);
    return { method: "GET", url, authorization: value ? { origin: url.origin, value } : undefined };
  }

  async #askForToken(request: Request): Promise<Record<string, unknown>> {
    const reply = await this.#transport.send(request);
    if (reply.status === 200) return fieldsOf(parseJson((await reply.bytes(MAX_TOKEN_REPLY_BYTES)) ?? Buffer.alloc(0)));
    await reply.remark();
    // OAuth's answer to a refresh token that has run out is 400.
    if ([BAD_REQUEST, UNAUTHORIZED, FORBIDDEN].includes(reply.status)) throw await this.denial();
    throw statusFailure(reply, "give a token");
  }
}
