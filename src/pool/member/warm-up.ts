// A member's first decisions take tens of milliseconds, while Node compiles them and their patterns. This makes them
// before it attaches, so that no box's connection has to wait for that.
import { emptyCharter } from "../../egress/charter.ts";
import { Regime } from "../../egress/regime.ts";
import { Destination } from "../../keeper/protocol.ts";
import { ANY_PROGRAM, HOST_ALIAS, plainEndpoint } from "../../policy/model.ts";
import { fenceWith } from "../brief.ts";

// A pattern is compiled at its first use, and again, to machine code, at its second.
const ROUNDS = 3;
const [NAME, PORT] = ["example.com", 443];
const ADDRESSES = ["192.0.2.1", "2001:db8::1"];

export function warmUp(): void {
  const endpoints = [NAME, HOST_ALIAS].map((host) => plainEndpoint(host, [PORT]));
  const entries = [{ key: "allow", endpoints, programs: [ANY_PROGRAM] }];
  const charter = { ...emptyCharter(0), entries, hostAddresses: ADDRESSES, fence: fenceWith(ADDRESSES) };
  const ask = { id: 0, destination: Destination.name, port: PORT, blocking: true };
  for (let round = 0; round < ROUNDS; round++) {
    const regime = new Regime(charter, new Map());
    for (const host of [NAME, HOST_ALIAS, `other.${NAME}`]) {
      const course = regime.judge({ ...ask, host, programs: [{ path: "/bin/sh", changed: false }] });
      if (!("verdict" in course)) regime.judgeAddresses(course, ADDRESSES);
    }
  }
}
