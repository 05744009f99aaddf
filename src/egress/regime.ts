// A charter, made ready to judge by.

import type { Socket } from "node:net";
import { Destination } from "../keeper/protocol.ts";
import type { Ask } from "../keeper/supervision.ts";
import { canonicalAddress } from "../policy/addresses.ts";
import { byCeiling, Ceiling, judgeCeilingAddresses } from "../policy/ceiling.ts";
import { howToOpen, isOpened, whyFenced, whyHostFenced } from "../policy/fence.ts";
import { canonicalHost, isHostPattern } from "../policy/hosts.ts";
import { ANY_PROGRAM, GATEWAY_HOST, HOST_ALIAS, HOST_ALIASES, INFERENCE_HOST, plainEndpoint } from "../policy/model.ts";
import { judgeAddresses, Rules } from "../policy/rules.ts";
import type { Attempt, Denial, Passage } from "../policy/verdicts.ts";
import { hostAndPort } from "../support/text.ts";
import { HTTP_PORT, HTTPS_PORT, serverOf } from "../support/urls.ts";
import type { Charter } from "./charter.ts";
import { Secrets } from "./secrets/secrets.ts";
import { BoxCertificates } from "./tls/certificates.ts";

// SSH, mail, git and databases. A secret with no port is for the web, and to look for it here would only break these.
const NOT_WEB_PORTS = new Set([22, 25, 465, 587, 993, 995, 3306, 5432, 6379, 9418, 27017]);
const LOCALHOST = "localhost";
const NO_AUTHORITY = "it has rules for this host's requests, and the box has no certificate authority. Create it anew";

/** An allowed connection, and how it is to be carried. */
export interface Course {
  /** Its `listed` has the ceiling's programs too, so that they are pinned. */
  passage: Passage;
  /** What the org's ceiling made of the real target. Null if none applies. */
  ceiling: Passage | null;
  manner: "splice" | "inspect" | "inference";
  /** Where it really leads. A null host is the host's own address. */
  target: { host: string | null; port: number };
  /** Gives the server's socket, in place of any address. */
  shortcut?: () => Promise<Socket>;
  /** Whether the addresses that the target has are the policy's to judge, and not the owner's own choice. */
  checksAddresses: boolean;
  /** When the host's proxy may be told the name, which it could look up differently, in place of a checked address. */
  byName: "always" | "if unresolved" | "never";
  /** What is checked of a spliced connection's opening bytes. */
  guard: { serverName: boolean; hostHeader: boolean };
  secrets: Secrets;
}

function onlyTo(key: string, host: string, ports: number[]): Rules {
  return new Rules([{ key, endpoints: [plainEndpoint(host, ports)], programs: [ANY_PROGRAM] }]);
}

function trustInName({ matches }: Passage): Course["byName"] {
  const hosts = matches.flatMap(({ endpoint: { host, allowedIps } }) =>
    host === null || allowedIps.length > 0 ? [] : [host],
  );
  return hosts.length === 0 ? "never" : hosts.every(isHostPattern) ? "if unresolved" : "always";
}

function warier(a: Course["byName"], b: Course["byName"]): Course["byName"] {
  return a === "never" || b === "always" ? a : b;
}

function isRaw({ matches }: Passage): boolean {
  return matches.every(({ endpoint }) => endpoint.skipTls || endpoint.protocol === "tcp");
}

function blocked({ passage, target }: Course, why: string): Denial {
  const detail = `${hostAndPort(target.host ?? HOST_ALIAS, target.port)} blocked: ${why}`;
  return { verdict: "deny", rule: passage.rule, reason: "ssrf_denied", detail };
}

function noGateway(): Denial {
  const detail = `${GATEWAY_HOST} leads to a gateway's API only from a workspace, and only on port ${HTTP_PORT}`;
  return { verdict: "deny", rule: null, reason: "policy_denied", detail };
}

export function hostOf({ destination, host }: Ask): string {
  if (destination === Destination.hostPort) return LOCALHOST;
  return destination === Destination.address ? (canonicalAddress(host) ?? host) : host;
}

export class Regime {
  readonly charter: Charter;
  readonly certificates: BoxCertificates;
  readonly #secrets: Secrets;
  readonly #rules: Rules;
  readonly #ceiling: Ceiling | null;
  readonly #hostPorts: Rules;
  readonly #inference = onlyTo("inference", INFERENCE_HOST, [HTTPS_PORT]);
  #withheld: Secrets | undefined;

  constructor(charter: Charter, links: ReadonlyMap<string, string>) {
    this.charter = charter;
    this.#secrets = new Secrets(charter.secrets);
    this.certificates = new BoxCertificates(() => {
      if (!charter.authority) throw new Error("The box has no certificate authority.");
      return charter.authority;
    }, charter.extraCas);
    this.#rules = new Rules(charter.entries, links);
    this.#ceiling = charter.ceiling ? new Ceiling(charter.ceiling) : null;
    this.#hostPorts = onlyTo("host-port", LOCALHOST, charter.hostPorts);
  }

  judge(ask: Ask): Course | Denial {
    const attempt = { host: hostOf(ask), port: ask.port, programs: ask.programs };
    if (attempt.host === GATEWAY_HOST) return this.#toGateway(attempt);
    // A box that trusts no authority could not even be told that there is no route.
    const toInference = attempt.host === INFERENCE_HOST && ask.port === HTTPS_PORT && this.charter.authority !== null;
    const toHostPort = ask.destination === Destination.hostPort;
    const toHost = toHostPort || HOST_ALIASES.includes(attempt.host);
    const target = toInference ? this.#inferenceTarget() : { host: toHost ? null : attempt.host, port: ask.port };
    const name = target.host?.replace(/\.$/, "") ?? HOST_ALIAS;
    if (name === GATEWAY_HOST) return noGateway();
    const leadsNowhere = toInference && !this.charter.inference;

    // The ceiling comes first, so that nobody is told to allow what it would still refuse.
    const ceiling = leadsNowhere
      ? null
      : this.#ceiling?.judge({ ...attempt, host: canonicalHost(name), port: target.port });
    if (ceiling && ceiling.verdict !== "allow") return ceiling;
    const passage = (toHostPort ? this.#hostPorts : toInference ? this.#inference : this.#rules).judge(attempt);
    if (passage.verdict !== "allow") return passage;
    const own =
      toHostPort || toInference
        ? this.#unguarded(passage, toHostPort ? "splice" : "inference", target)
        : (judgeAddresses(passage, []) ?? this.#courseFor(passage, ask, target));
    if ("verdict" in own || leadsNowhere) return own;
    const course = ceiling ? this.#under(ceiling, own) : own;
    return "verdict" in course ? course : this.#fenced(course);
  }

  /** Those that the host's alias stands for on that port. */
  hostAddresses(port: number): string[] {
    const { fence, hostAddresses } = this.charter;
    return fence ? hostAddresses.filter((address) => isOpened(fence, address, port)) : hostAddresses;
  }

  /** Null if the course may go to all of them. With none, only the host's proxy can look the name up. */
  judgeAddresses(course: Course, addresses: readonly string[]): Denial | null {
    const { passage, ceiling, target, checksAddresses, byName } = course;
    const { fence } = this.charter;
    const capped = ceiling && judgeCeilingAddresses(ceiling, addresses);
    if (capped) return capped;
    const why = fence && whyHostFenced(fence, target.host ?? HOST_ALIAS, addresses, target.port);
    if (why) return blocked(course, why);
    if (addresses.length === 0 && byName === "never") {
      const detail = "The name has no address here to check.";
      return { verdict: "deny", rule: passage.rule, reason: "ssrf_denied", detail };
    }
    return checksAddresses ? judgeAddresses(passage, addresses) : null;
  }

  #unguarded(passage: Passage, manner: Course["manner"], target: Course["target"]): Course {
    const [guard, secrets] = [{ serverName: false, hostHeader: false }, this.#secrets];
    return { passage, ceiling: null, manner, target, checksAddresses: false, byName: "always", guard, secrets };
  }

  #toGateway(attempt: Attempt): Course | Denial {
    const { gateway } = this.charter;
    if (!gateway || attempt.port !== HTTP_PORT) return noGateway();
    const passage: Passage = { verdict: "allow", rule: "gateway", attempt, matches: [], inspected: false, listed: [] };
    const course = this.#unguarded(passage, "splice", { host: null, port: HTTP_PORT });
    return { ...course, shortcut: gateway, secrets: new Secrets([]) };
  }

  #courseFor(passage: Passage, { destination }: Ask, target: Course["target"]): Course {
    const { host, port } = passage.attempt;
    const toHost = target.host === null;
    const isNamed = destination === Destination.name;
    return {
      passage,
      ceiling: null,
      manner:
        passage.inspected || (!isRaw(passage) && !NOT_WEB_PORTS.has(port) && this.#secrets.covers(host, port))
          ? "inspect"
          : "splice",
      target,
      checksAddresses: !toHost,
      byName: trustInName(passage),
      // A server on the host answers to "localhost", and to whatever else its own users call it.
      guard: { serverName: isNamed, hostHeader: isNamed && !toHost && !isRaw(passage) },
      secrets: this.#secrets,
    };
  }

  /** The warier of the two ways to carry it, in every respect. */
  #under(ceiling: Passage, own: Course): Course | Denial {
    const { passage, guard, target } = own;
    if (ceiling.inspected && !this.charter.authority) {
      return byCeiling({ verdict: "deny", rule: ceiling.rule, reason: "policy_denied", detail: NO_AUTHORITY });
    }
    const course: Course = {
      ...own,
      passage: { ...passage, listed: [...new Set([...passage.listed, ...ceiling.listed])] },
      ceiling,
      byName: warier(own.byName, trustInName(ceiling)),
      guard: {
        ...guard,
        hostHeader: guard.hostHeader || (guard.serverName && target.host !== null && !isRaw(ceiling)),
      },
    };
    if (!ceiling.inspected || own.manner !== "splice") return course;
    // Spliced, it would have been given no secret, and being opened for the ceiling's sake must not change that.
    this.#withheld ??= new Secrets(this.charter.secrets.map((secret) => ({ ...secret, places: [] })));
    return { ...course, manner: "inspect", secrets: this.#withheld };
  }

  #fenced(course: Course): Course | Denial {
    const { fence, hostAddresses } = this.charter;
    const { host, port } = course.target;
    if (!fence) return course;
    if (host === null && this.hostAddresses(port).length === 0) {
      const [address = "127.0.0.1"] = hostAddresses;
      return blocked(
        course,
        whyFenced(fence, address, port) ?? `it stands for ${address}. ${howToOpen(address, port)}`,
      );
    }
    // A name's owner could give the proxy another address than the one that was checked.
    return { ...course, byName: warier(course.byName, "if unresolved") };
  }

  #inferenceTarget(): Course["target"] {
    if (!this.charter.inference) return { host: null, port: 0 };
    const { host, port } = serverOf(new URL(this.charter.inference.url));
    return { host: HOST_ALIASES.includes(host.replace(/\.$/, "")) ? null : host, port };
  }
}
