// A charter, made ready to judge by.

import { Destination } from "../keeper/protocol.ts";
import type { Ask } from "../keeper/supervision.ts";
import { canonicalAddress } from "../policy/addresses.ts";
import { isHostPattern } from "../policy/hosts.ts";
import { ANY_PROGRAM, HOST_ALIASES, INFERENCE_HOST, plainEndpoint } from "../policy/model.ts";
import { judgeAddresses, Rules } from "../policy/rules.ts";
import type { Denial, Passage } from "../policy/verdicts.ts";
import { HTTPS_PORT, serverOf } from "../support/urls.ts";
import type { Charter } from "./charter.ts";
import { Secrets } from "./secrets/secrets.ts";
import { BoxCertificates } from "./tls/certificates.ts";

// SSH, mail, git and databases. A secret with no port is for the web, and to look for it here would only break these.
const NOT_WEB_PORTS = new Set([22, 25, 465, 587, 993, 995, 3306, 5432, 6379, 9418, 27017]);
const LOCALHOST = "localhost";

/** An allowed connection, and how it is to be carried. */
export interface Course {
  passage: Passage;
  manner: "splice" | "inspect" | "inference";
  /** Where it really leads. A null host is the host's own address. */
  target: { host: string | null; port: number };
  /** Whether the addresses that the target has are the policy's to judge, and not the owner's own choice. */
  checksAddresses: boolean;
  /** When the host's proxy may be told the name, which it could look up differently, in place of a checked address. */
  byName: "always" | "if unresolved" | "never";
  /** What is checked of a spliced connection's opening bytes. */
  guard: { serverName: boolean; hostHeader: boolean };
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

export function hostOf({ destination, host }: Ask): string {
  if (destination === Destination.hostPort) return LOCALHOST;
  return destination === Destination.address ? (canonicalAddress(host) ?? host) : host;
}

export class Regime {
  readonly charter: Charter;
  readonly secrets: Secrets;
  readonly certificates: BoxCertificates;
  readonly #rules: Rules;
  readonly #hostPorts: Rules;
  readonly #inference = onlyTo("inference", INFERENCE_HOST, [HTTPS_PORT]);

  constructor(charter: Charter, links: ReadonlyMap<string, string>) {
    this.charter = charter;
    this.secrets = new Secrets(charter.secrets);
    this.certificates = new BoxCertificates(() => {
      if (!charter.authority) throw new Error("The box has no certificate authority.");
      return charter.authority;
    }, charter.extraCas);
    this.#rules = new Rules(charter.entries, links);
    this.#hostPorts = onlyTo("host-port", LOCALHOST, charter.hostPorts);
  }

  judge(ask: Ask): Course | Denial {
    const attempt = { host: hostOf(ask), port: ask.port, programs: ask.programs };
    const { host, port } = attempt;
    const toHostPort = ask.destination === Destination.hostPort;
    // A box that trusts no authority could not even be told that there is no route.
    const toInference = host === INFERENCE_HOST && port === HTTPS_PORT && this.charter.authority !== null;
    const passage = (toHostPort ? this.#hostPorts : toInference ? this.#inference : this.#rules).judge(attempt);
    if (passage.verdict !== "allow") return passage;
    if (!toHostPort && !toInference) return judgeAddresses(passage, []) ?? this.#courseFor(passage, ask);

    const unguarded = {
      passage,
      checksAddresses: false,
      byName: "always" as const,
      guard: { serverName: false, hostHeader: false },
    };
    if (toHostPort) return { ...unguarded, manner: "splice", target: { host: null, port } };
    return { ...unguarded, manner: "inference", target: this.#inferenceTarget() };
  }

  #courseFor(passage: Passage, { destination }: Ask): Course {
    const { host, port } = passage.attempt;
    const toHost = HOST_ALIASES.includes(host);
    const isRaw = passage.matches.every(({ endpoint }) => endpoint.skipTls || endpoint.protocol === "tcp");
    const isNamed = destination === Destination.name;
    return {
      passage,
      manner:
        passage.inspected || (!isRaw && !NOT_WEB_PORTS.has(port) && this.secrets.covers(host, port))
          ? "inspect"
          : "splice",
      target: { host: toHost ? null : host, port },
      checksAddresses: !toHost,
      byName: trustInName(passage),
      // A server on the host answers to "localhost", and to whatever else its own users call it.
      guard: { serverName: isNamed, hostHeader: isNamed && !toHost && !isRaw },
    };
  }

  #inferenceTarget(): Course["target"] {
    if (!this.charter.inference) return { host: null, port: 0 };
    const { host, port } = serverOf(new URL(this.charter.inference.url));
    return { host: HOST_ALIASES.includes(host) ? null : host, port };
  }
}
