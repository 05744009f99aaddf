// All that a supervisor needs of one of an org's boxes, as data. It is in the stored formats, which every release reads.
import type { Socket } from "node:net";
import { networkInterfaces } from "node:os";
import type { KeeperAddress } from "../box/driver.ts";
import { charterFrom, type Unsealed } from "../box/network/charter.ts";
import { loadPolicy } from "../box/network/sources.ts";
import type { Charter } from "../egress/charter.ts";
import type { Fence } from "../policy/fence.ts";
import { ANY_PROGRAM, type Entry, plainEndpoint } from "../policy/model.ts";
import { parsePlace } from "../policy/read/place.ts";
import { WEB_PORTS } from "../support/urls.ts";

/** What a box's org, and not its own record, has to say of its connections. */
export interface Amendment {
  openRanges: string[];
  /** A cluster's own. */
  internalRanges?: string[];
  ceiling: object | null;
  workspace: {
    orgId: string;
    hasPolicy: boolean;
    /** Those that have hosts. */
    secrets: { name: string; placeholder: string; value: string; hosts: string[] }[];
  } | null;
}

export interface Brief {
  address: KeeperAddress;
  /** The org's count of amendments, before any of this was read. */
  amendments: number;
  /** With a problem, the box is refused everything, and told why. */
  terms: { own: Unsealed | null; amendment: Amendment } | { problem: string };
}

/** A new connection to a gateway's API. */
export type DialApi = () => Promise<Socket>;

// Asking for them is a fifth of a charter's cost, and a takeover makes hundreds at once.
const OWN_ADDRESSES_LIFE_MS = 1000;

let known = { own: [] as string[], until: 0 };

/** Round this machine, which is the one that dials. */
export function fenceWith(open: string[], internal: string[] = []): Fence {
  if (performance.now() >= known.until) {
    const own = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses.map(({ address }) => address));
    known = { own, until: performance.now() + OWN_ADDRESSES_LIFE_MS };
  }
  return { open, own: known.own, internal };
}

export function amended(charter: Charter, amendment: Amendment, dialApi: DialApi): Charter {
  const { openRanges, internalRanges, ceiling, workspace } = amendment;
  const fence = fenceWith(openRanges, internalRanges);
  const held = { ...charter, fence, ceiling: ceiling && loadPolicy(ceiling).policy.entries };
  if (!workspace) return held;
  const secrets = workspace.secrets.map(({ name, placeholder, value, hosts }) => {
    const places = hosts.map((text) => parsePlace(text, "A secret's host"));
    return {
      names: [name],
      placeholder,
      value: value.trim(),
      places: places.map(({ host, port }) => ({ host, ports: port === null ? null : [port], path: null })),
    };
  });
  // As for any box: with no policy to say what is allowed, a secret would be of no use without its hosts.
  const endpoints = secrets.flatMap(({ places }) =>
    places.map(({ host, ports }) => plainEndpoint(host, ports ?? [...WEB_PORTS])),
  );
  const allowed: Entry[] =
    workspace.hasPolicy || endpoints.length === 0 ? [] : [{ key: "allow", endpoints, programs: [ANY_PROGRAM] }];
  const gateway = async () => {
    const socket = await dialApi();
    // Ahead of the workspace's own bytes, so that the gateway takes no other org's token from it.
    socket.write(workspace.orgId);
    return socket;
  };
  return { ...held, entries: [...charter.entries, ...allowed], secrets, gateway };
}

export function charterIn({ terms }: Brief, dialApi: DialApi): Charter {
  if ("problem" in terms) throw new Error(terms.problem);
  return amended(charterFrom(terms.own), terms.amendment, dialApi);
}
