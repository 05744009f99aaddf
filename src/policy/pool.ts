// The rules that bear on one request: those of every matching endpoint whose path covers it.
import { compileGlob } from "./glob.ts";
import { type HttpRequest, httpQuestion, type Question, WEBSOCKET_TEXT } from "./matchers.ts";
import { memoized } from "./memo.ts";
import type { Endpoint, Matcher } from "./model.ts";
import { withSlashesDecoded } from "./paths.ts";
import { queryReadings } from "./query.ts";
import type { Allowance, Denial, Match, Routed } from "./verdicts.ts";

const pathOf = memoized(({ path }: Endpoint) => compileGlob(path ?? "**", "/"));

function namesOperation({ operationType }: Matcher): boolean {
  return operationType !== null;
}

export class Pool {
  readonly request: HttpRequest;
  /** The one whose settings apply. */
  readonly endpoint: Endpoint;
  readonly #key: string;
  readonly #allowing: Match[];
  readonly #denying: Match[];
  #onText: Allowance | Denial | undefined;

  constructor({ passage, path, query }: Routed, endpoint: Endpoint) {
    const decoded = withSlashesDecoded(path);
    const paths: HttpRequest["paths"] = decoded === path ? [path] : [path, decoded];
    this.request = { paths, readings: queryReadings(query) };
    this.endpoint = endpoint;
    this.#key = passage.matches.find((match) => match.endpoint === endpoint)?.key ?? passage.rule;
    this.#allowing = passage.matches.filter((match) => pathOf(match.endpoint)(path));
    this.#denying = passage.matches.filter((match) => paths.some(pathOf(match.endpoint)));
  }

  /** Each question needs an allow from some endpoint, and a deny from none. `method` is for the detail. */
  decide(method: string, questions: readonly Question[]): Allowance | Denial {
    const denier = this.#denying.find(({ endpoint }) => questions.some((question) => question.isDeniedBy(endpoint)));
    if (denier) return { ...this.violation(method, "blocked by deny rule"), rule: denier.key };
    const allowers = questions.map((question) => this.#allowing.find(({ endpoint }) => question.isAllowedBy(endpoint)));
    if (allowers.includes(undefined)) return this.violation(method);
    return { verdict: "allow", rule: this.#allowing.find((match) => allowers.includes(match))?.key ?? this.#key };
  }

  /** A breach of the rules, which is only logged under `audit`. */
  violation(method: string, what = "not permitted by policy"): Denial {
    const verdict = this.endpoint.enforce ? "deny" : "audit";
    return { ...this.refusal("policy_denied", method, what), verdict };
  }

  /** Holds under `audit` too. */
  refusal(reason: Denial["reason"], method: string, what: string): Denial {
    return { verdict: "deny", rule: this.#key, reason, detail: `${method} ${this.request.paths[0]} ${what}` };
  }

  /** Where the calls in a request decide it, a rule on its method and path can forbid it, but is not needed. */
  veto(method: string): Question {
    return { ...httpQuestion(method, this.request), isAllowedBy: (endpoint) => endpoint === this.endpoint };
  }

  readsQuery(): boolean {
    return this.#anyMatcher(this.#denying, ({ query }) => query.length > 0);
  }

  /** Whether a WebSocket's messages are GraphQL, as far as the rules go. */
  readsOperations(): boolean {
    const sockets = this.#denying.filter(({ endpoint }) => endpoint.protocol === "websocket");
    return this.#anyMatcher(sockets, namesOperation);
  }

  listsOperations(): boolean {
    return this.#allowing.some(({ endpoint }) => endpoint.allow.some(namesOperation));
  }

  decideText(): Allowance | Denial {
    this.#onText ??= this.decide(WEBSOCKET_TEXT, [httpQuestion(WEBSOCKET_TEXT, this.request)]);
    return this.#onText;
  }

  #anyMatcher(matches: Match[], test: (matcher: Matcher) => boolean): boolean {
    return matches.some(({ endpoint }) => endpoint.allow.some(test) || endpoint.deny.some(test));
  }
}
