// The pool's pure logic: by cases, and in a seeded simulation.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Holdings } from "../../src/pool/holdings.ts";
import { Witness } from "../../src/pool/leases.ts";
import { MAX_ROUTES_PER_MEMBER, planMoves } from "../../src/pool/placement.ts";
import { LEASE_MS, Simulation } from "./simulation.ts";

const SEEDS = Array.from({ length: 150 }, (_, seed) => seed);

function simulate(seed, options?) {
  const world = new Simulation(seed, options);
  for (let faults = 0; faults < 25; faults++) {
    world.run(world.between(0, LEASE_MS));
    world.disturb();
  }
  world.isCalm = true;
  world.addMember();
  // What is still on its way, then an amnesty, then the longest backoff.
  world.run(20 * LEASE_MS);
  return world;
}

/** What is broken of the pool's promises. */
function violations({ rows, keepers, members, grants, admissions, changes, takeovers }) {
  const found = new Set();
  const rises = (terms) => terms.every((term, at) => at === 0 || term > terms[at - 1]);
  for (const [id, { term, holder }] of keepers) {
    const [written, taken] = [
      grants.filter((grant) => grant.id === id),
      admissions.filter(({ route }) => route === id),
    ];
    if (!rises(written.map(({ term }) => term)) || !rises(taken.map(({ term }) => term)))
      found.add("a term did not rise");
    const ownersOf = (wanted) => new Set(written.flatMap(({ term, owner_id }) => (term === wanted ? owner_id : [])));
    if (
      taken.some(({ term, member }) => !ownersOf(term).has(member)) ||
      written.some(({ term }) => ownersOf(term).size > 1)
    )
      found.add("a term had two owners");

    const row = rows.routes.get(id);
    if (!holder || holder.member.id !== row.owner_id || term !== row.term || holder.member.isLeaving)
      found.add("a route is not owned");
    for (const member of members.filter(({ isDead }) => !isDead)) {
      const last = changes.findLast((change) => change.route === id && change.member === member.id);
      const claimsIt = last?.event === "admitted" || last?.event === "superseded";
      if (claimsIt !== (holder?.member === member)) found.add("a member's last word is untrue");
    }
  }
  if (takeovers.some(({ route, next }) => next.term !== route.term + 1)) found.add("a takeover skipped a term");
  return [...found];
}

test("under delay, loss, repeats and crashes: one owner a term, terms only rise, and every route ends owned", () => {
  const worlds = SEEDS.map((seed) => simulate(seed));
  expect(worlds.flatMap((world, seed) => violations(world).map((what) => `seed ${seed}: ${what}`))).toEqual([]);
  const met = worlds.flatMap(({ changes, takeovers }) => [
    ...changes.map(({ event }) => event),
    ...takeovers.map(({ cause }) => cause),
  ]);
  expect(new Set(met)).toEqual(new Set(["admitted", "withdrawn", "relinquished", "superseded", "leaving", "expired"]));
});

test("the same faults do break those, where gateways write without comparing", () => {
  const broken = SEEDS.slice(0, 10).flatMap((seed) => violations(simulate(seed, { compares: false })));
  expect(broken).toEqual(expect.arrayContaining(["a term did not rise", "a term had two owners"]));
});

test("routes go to the least loaded of the attached, and never past a member's limit", () => {
  const standing = fc.constantFrom("attached", "detached", "leaving", "expired");
  const load = fc.oneof(fc.nat(20), fc.constant(MAX_ROUTES_PER_MEMBER - 1));
  fc.assert(
    fc.property(fc.array(fc.record({ standing, load }), { maxLength: 6 }), fc.nat(40), (given, count) => {
      const members = given.map((member, id) => ({ ...member, id }));
      const moves = planMoves(members, Array(count).fill({ owner_id: null, term: 0, cut_term: 0 }));
      const after = ({ id, load }) => load + moves.filter(({ next }) => next.owner_id === id).length;
      const takers = members.filter(({ standing }) => standing === "attached");
      const least = Math.min(...takers.map(after));
      for (const member of members.filter((member) => after(member) > member.load)) {
        expect(takers).toContain(member);
        expect(after(member)).toBeLessThanOrEqual(Math.min(least + 1, MAX_ROUTES_PER_MEMBER));
      }
      expect(moves.length === count || least >= MAX_ROUTES_PER_MEMBER).toBe(true);
    }),
  );
});

test.each([
  ["none", [], 2000],
  ["a stall, which stops the clock", [1500], 2750],
  ["stalls without end", Array(9).fill(1500), 4500],
  ["an outage, which gives an amnesty", [5000], 11_000],
])("with %s, a silent holder expires at the right time", (_, absences, expected) => {
  const [witness, lease] = [new Witness(2000, 6000), { renewed_at: 0, lease_expires_at: 2000 }];
  let now = 0;
  for (witness.look(now); !witness.hasExpired(lease, now); witness.look(now)) now += absences.shift() ?? 250;
  expect(now).toBe(expected);
});

test("a keeper that keeps refusing is claimed ever less often, and a later term of one's own supersedes", () => {
  const holdings = new Holdings();
  const grant = (term) => ({ route: "r", term });
  const waits = [1, 2, 3, 4, 5, 6, 7].map((term) => {
    holdings.assign([grant(term)]);
    holdings.release(grant(term));
    let reports = 0;
    while (holdings.report().length === 0) reports++;
    return reports;
  });
  expect(waits).toEqual([0, 1, 3, 7, 15, 25, 25]);
  for (const term of [8, 9]) expect(holdings.assign([grant(term)])).toEqual([grant(term)]);
  const said = [
    holdings.admit(grant(8)),
    holdings.release(grant(8), 9),
    holdings.admit(grant(9)),
    holdings.release(grant(9), 10),
  ];
  expect(said.flat().map(({ event, term }) => `${event} ${term}`)).toEqual([
    "admitted 8",
    "superseded 8",
    "admitted 9",
    "relinquished 9",
  ]);
});
