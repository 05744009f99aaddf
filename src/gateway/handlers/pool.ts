// The pool's status, its members' leaving, and their credentials.
import { HoldfastError } from "../../api/errors.ts";
import { POOL_TOKEN_PREFIX } from "../../pool/messages.ts";
import type { PoolTokenRow } from "../../store/pool-tables.ts";
import { isoTime } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import { hashOf, newSecret } from "../access/tokens.ts";
import type { Handlers, Under } from "../call.ts";
import { requirePool } from "../pool/pool.ts";
import { membersView, statusView } from "../pool/views.ts";

const MAX_TOKENS = 1000;

type Member = Awaited<ReturnType<typeof membersView>>["members"][number];

function tokenView({ id, name, created_at, created_by }: PoolTokenRow) {
  return { id, name, created_at: isoTime(created_at), created_by };
}

/** A name outlasts a restart, so the member that has it is the one that is there. */
function memberCalled(members: Member[], key: string): Member {
  const called = members.filter(({ id, name }) => id === key || name === key);
  const present = called.filter(({ gateway }) => gateway !== null);
  const [member, ...others] = present.length > 0 ? present : called;
  const wayOut = "`holdfast pool status` lists";
  if (!member)
    throw new HoldfastError("not_found", `There is no supervisor ${quoted(key)}. ${wayOut} those there are.`);
  if (others.length > 0) throw invalid(`Several supervisors are named ${quoted(key)}. Give an id: ${wayOut} them.`);
  return member;
}

export const POOL: Handlers<Under<"pool">> = {
  "pool.status": async ({ gateway }) => statusView(gateway, requirePool(gateway)),

  async "pool.drain"(call, { member: key, force }) {
    const pool = requirePool(call.gateway);
    const { members } = await membersView(pool);
    const { id, name, routes } = memberCalled(members, key);
    [call.target, call.detail] = [name, { id }];
    if (routes > 0 && !force && !members.some((other) => other.id !== id && other.state === "attached")) {
      throw new HoldfastError(
        "in_use",
        `No other supervisor is attached, so the boxes of ${quoted(name)} would have no network. ` +
          "Start another first, or add --force.",
      );
    }
    // Not in one transaction with its entry, whose lock would keep the member from renewing.
    await call.auditAhead();
    await pool.database.updateTable("supervisors").set({ is_leaving: 1 }).where("id", "=", id).execute();
    await pool.place();
    const stranded = (await membersView(pool)).members.find((member) => member.id === id)?.routes ?? 0;
    return { id, name, moved: Math.max(0, routes - stranded), stranded };
  },

  async "pool.createToken"(call, { name }) {
    requirePool(call.gateway);
    const token = newSecret(POOL_TOKEN_PREFIX);
    const row = { id: randomId(), name, hash: hashOf(token), created_at: Date.now(), created_by: call.actor };
    [call.target, call.detail] = [row.id, { name }];
    await call.change(async (queries) => {
      if ((await queries.selectFrom("pool_tokens").select("id").execute()).length >= MAX_TOKENS)
        throw new HoldfastError("limit_exceeded", `The pool has ${MAX_TOKENS} credentials. Revoke some.`);
      await queries.insertInto("pool_tokens").values(row).execute();
    });
    return { ...tokenView(row), token };
  },

  async "pool.listTokens"({ database }) {
    return {
      items: (await database.selectFrom("pool_tokens").selectAll().orderBy("created_at").execute()).map(tokenView),
    };
  },

  "pool.revokeToken": (call, { token: id }) =>
    call.change(async (queries) => {
      const { numDeletedRows } = await queries.deleteFrom("pool_tokens").where("id", "=", id).executeTakeFirst();
      // What was given is not shown or recorded, as it may be the credential itself.
      if (!numDeletedRows)
        throw new HoldfastError(
          "not_found",
          "The pool has no credential with that id. `holdfast pool tokens` lists them.",
        );
      call.target = id;
      return {};
    }),
};
