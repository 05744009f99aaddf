// A pool in one thread. The decisions are the real ones: leases.ts, placement.ts and holdings.ts. Round them are a
// database that only compares and swaps, keepers that only fence, and links that delay, lose and repeat.
import { Holdings } from "../../src/pool/holdings.ts";
import { LOOKS_PER_LEASE, RENEWALS_PER_LEASE, Witness } from "../../src/pool/leases.ts";
import { planMoves, regrant, standingOf } from "../../src/pool/placement.ts";

export const LEASE_MS = 2000;

/** Mulberry32. */
function randomFrom(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

export class Simulation {
  now = 0;
  isCalm = false;
  /** The database. */
  rows = { members: new Map(), routes: new Map() };
  downUntil = 0;
  keepers = new Map();
  gateways = [];
  members = [];
  /** Every owner that was written, and every one that a keeper took, in order. */
  grants = [];
  admissions = [];
  changes = [];
  takeovers = [];
  #agenda = [];
  #random;
  #compares;

  /** Without `compares`, a write does not check the term that it read. */
  constructor(seed, { compares = true } = {}) {
    [this.#random, this.#compares] = [randomFrom(seed), compares];
    for (let count = 0; count < 3; count++) this.addGateway();
    for (let count = 0; count < 3; count++) this.addMember();
    for (let count = 0; count < 4; count++) this.addRoute();
  }

  pick(items) {
    return items[Math.floor(this.#random() * items.length)];
  }

  between(least, most) {
    return least + Math.floor(this.#random() * (most - least));
  }

  run(ms) {
    const end = this.now + ms;
    while (this.#agenda.length > 0 && this.#agenda.at(-1).time <= end) {
      const { time, actor, work } = this.#agenda.pop();
      this.now = time;
      if (actor?.frozenUntil > time) this.after(actor.frozenUntil - time + this.between(0, 5), actor, work);
      else if (!actor?.isDead) work();
    }
    this.now = end;
  }

  after(ms, actor, work) {
    const time = this.now + ms;
    this.#agenda.splice(this.#agenda.findLastIndex((item) => item.time > time) + 1, 0, { time, actor, work });
  }

  every(ms, actor, work) {
    this.after(ms, actor, () => {
      this.every(ms, actor, work);
      work();
    });
  }

  delay() {
    return this.between(1, !this.isCalm && this.#random() < 0.1 ? 2 * LEASE_MS : 20);
  }

  /** Between a member and a gateway. */
  send(member, to, work) {
    const luck = this.isCalm ? 0.5 : this.#random();
    if (member.cutUntil > this.now || luck < 0.1) return;
    for (let copies = luck > 0.9 ? 2 : 1; copies > 0; copies--) this.after(this.delay(), to, work);
  }

  /** One statement, and then its answer. */
  query(gateway, statement, onAnswer = (_answer) => {}) {
    this.after(this.delay(), null, () => {
      if (this.downUntil > this.now) return gateway.witness.fail();
      const answer = statement();
      this.after(this.delay(), gateway, () => onAnswer(answer));
    });
  }

  addRoute() {
    const id = `route-${this.keepers.size}`;
    this.keepers.set(id, { term: 0, holder: null });
    this.rows.routes.set(id, { id, owner_id: null, term: 0, cut_term: 0 });
  }

  addGateway() {
    const gateway = { witness: new Witness(LEASE_MS, 3 * LEASE_MS) };
    const copies = (table) => [...this.rows[table].values()].map((row) => ({ ...row }));
    const read = () => ({ now: this.now, members: copies("members"), routes: copies("routes") });
    this.gateways.push(gateway);
    // With no lock round the two, which a real gateway has as well.
    this.every(LEASE_MS / LOOKS_PER_LEASE, gateway, () =>
      this.query(gateway, read, ({ now, members, routes }) => {
        gateway.witness.look(now);
        const candidates = members.map((row) => ({
          id: row.id,
          standing: standingOf(row, gateway.witness, now),
          isLeaving: !!row.is_leaving,
          load: routes.filter(({ owner_id }) => owner_id === row.id).length,
        }));
        for (const { route, next, cause } of planMoves(candidates, routes))
          this.query(gateway, () => this.#swap(route, next) && cause && this.takeovers.push({ route, next, cause }));
      }),
    );
  }

  #swap({ id, term }, next) {
    const row = this.rows.routes.get(id);
    if (this.#compares && row.term !== term) return false;
    return this.grants.push({ ...Object.assign(row, next) });
  }

  addMember() {
    const member = { id: `member-${this.members.length}`, holdings: new Holdings(), isLeaving: false };
    this.members.push(member);
    this.every(LEASE_MS / RENEWALS_PER_LEASE, member, () => {
      const gateway = this.pick(this.gateways.filter(({ isDead }) => !isDead || !this.isCalm));
      const beat = { isLeaving: member.isLeaving, losses: member.holdings.report() };
      this.send(member, gateway, () => this.#answerBeat(gateway, member, beat));
      if (member.isLeaving && member.holdings.serving === 0) this.kill(member);
    });
  }

  #answerBeat(gateway, member, { isLeaving, losses }) {
    const { id } = member;
    const renew = () => {
      const is_leaving = Number(isLeaving || !!this.rows.members.get(id)?.is_leaving);
      this.rows.members.set(id, {
        id,
        is_attached: 1,
        is_leaving,
        renewed_at: this.now,
        lease_expires_at: this.now + LEASE_MS,
      });
      return [...this.rows.routes.values()].filter(({ owner_id }) => owner_id === id).map((row) => ({ ...row }));
    };
    this.query(gateway, renew, (owned) => {
      const grants = owned.map(({ id, term }) => ({ route: id, term }));
      this.send(member, member, () => {
        for (const grant of member.holdings.assign(grants)) this.#claim(member, grant);
      });
      for (const loss of losses) {
        const route = owned.find(({ id }) => id === loss.route);
        const next = route && regrant(route, id, loss);
        if (next) this.query(gateway, () => this.#swap(route, next));
      }
    });
  }

  /** Each claim has a stream of its own, which keeps its order. */
  #tell(claim, change) {
    claim.inbox.push(change);
    this.after(this.delay(), claim.member, () => {
      const changes = claim.inbox.shift()(claim.member.holdings);
      this.changes.push(...changes.map((each) => ({ member: claim.member.id, ...each })));
    });
  }

  #claim(member, grant) {
    const [keeper, claim] = [this.keepers.get(grant.route), { member, grant, inbox: [] }];
    const isLost = !this.isCalm && this.#random() < 0.1;
    this.after(this.delay(), null, () => {
      const { term } = keeper;
      if (isLost) return this.#tell(claim, (holdings) => holdings.release(grant));
      if (grant.term <= term) return this.#tell(claim, (holdings) => holdings.release(grant, term));
      keeper.term = grant.term;
      this.dismiss(keeper);
      keeper.holder = member.isDead ? null : claim;
      this.admissions.push({ member: member.id, ...grant });
      this.#tell(claim, (holdings) => holdings.admit(grant));
    });
  }

  dismiss(keeper) {
    const { holder, term } = keeper;
    keeper.holder = null;
    if (holder) this.#tell(holder, (holdings) => holdings.release(holder.grant, term));
  }

  kill(actor) {
    actor.isDead = true;
    for (const keeper of this.keepers.values()) if (keeper.holder?.member === actor) keeper.holder = null;
  }

  /** Something goes wrong, or something new comes. */
  disturb() {
    const alive = (actors) => this.pick(actors.filter(({ isDead }) => !isDead)) ?? {};
    const [member, gateway, until] = [
      alive(this.members),
      alive(this.gateways),
      this.now + this.between(0, 3 * LEASE_MS),
    ];
    this.pick([
      () => this.kill(member),
      () => Object.assign(member, { isLeaving: true }),
      () => Object.assign(member, { frozenUntil: until }),
      () => Object.assign(member, { cutUntil: until }),
      () => Object.assign(gateway, { frozenUntil: until }),
      () => Object.assign(this, { downUntil: until }),
      () => {
        this.kill(gateway);
        this.addGateway();
      },
      () => this.dismiss(this.pick([...this.keepers.values()])),
      () => this.addMember(),
      () => this.addMember(),
      () => this.addRoute(),
    ])();
  }
}
