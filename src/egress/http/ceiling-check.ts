// One request, and the messages that follow it, before the org's ceiling.
import { byCeiling } from "../../policy/ceiling.ts";
import { judgeMessage, judgeRequest, routeRequest } from "../../policy/requests.ts";
import type { Denial, Passage, RequestHead, RequestVerdict, Routed } from "../../policy/verdicts.ts";
import { Denied } from "./conversation.ts";

const WITH_SECRETS = "with its secrets put in, it is not permitted by policy";

/** Every method throws what the ceiling refuses, and returns what it only audits. */
export class CeilingCheck {
  readonly routed: Routed;
  readonly #holdsSecrets: boolean;

  /** Null if the ceiling has no rules for this connection's requests. */
  static of(ceiling: Passage | null, head: RequestHead, holdsSecrets = false): CeilingCheck | null {
    return ceiling?.inspected ? new CeilingCheck(ceiling, head, holdsSecrets) : null;
  }

  private constructor(ceiling: Passage, head: RequestHead, holdsSecrets: boolean) {
    const routed = routeRequest(ceiling, head);
    if (routed.verdict !== "routed") throw new Denied(told(routed, holdsSecrets));
    this.routed = routed;
    this.#holdsSecrets = holdsSecrets;
  }

  /** `body` is null if it is streamed rather than held. */
  request(body: Buffer | null): Denial | null {
    const { routed } = this;
    if (routed.maxBodyBytes !== null && body === null) throw this.unread();
    return objectionIn(judgeRequest(routed, body), this.#holdsSecrets);
  }

  message(message: Buffer, isBinary: boolean, holdsSecrets = this.#holdsSecrets): Denial | null {
    if (!this.routed.judgesMessages) return null;
    const verdict = judgeMessage(this.routed, isBinary ? { binary: true } : { text: message.toString() });
    return objectionIn(verdict, holdsSecrets);
  }

  /** For a body or messages that it has rules for, and cannot be shown. */
  unread(): Denied {
    const detail = "it has rules for what is sent here, which is too long to inspect or was already going by unread";
    return new Denied(byCeiling({ verdict: "deny", rule: this.routed.passage.rule, reason: "policy_denied", detail }));
  }
}

/** A detail quotes the path, and `calls` the body, so neither is kept once secrets are in them. */
function told(denial: Denial, holdsSecrets: boolean): Denial {
  const { verdict, rule, reason } = denial;
  return byCeiling(holdsSecrets ? { verdict, rule, reason, detail: WITH_SECRETS } : denial);
}

function objectionIn(verdict: RequestVerdict, holdsSecrets: boolean): Denial | null {
  if (verdict.verdict === "allow") return null;
  const objection = told(verdict, holdsSecrets);
  if (objection.verdict === "deny") throw new Denied(objection);
  return objection;
}
