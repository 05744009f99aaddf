import { HoldfastError } from "../../api/errors.ts";
import { checkedValue } from "../../box/network/secrets.ts";
import { parsePlace, placeText } from "../../policy/read/place.ts";
import { lockOrg } from "../../store/database.ts";
import { nextPosition, pageOf } from "../../store/pages.ts";
import type { SecretRow } from "../../store/tables.ts";
import { isoTime } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { requireMember } from "../access/tokens.ts";
import type { Handlers, Under } from "../call.ts";
import { countAmendment } from "../orgs/charters.ts";
import { checkReference } from "../secrets/reference.ts";
import { nextPoll, spreadSecret } from "../secrets/refresh.ts";
import { hasHosts, hostsOf, missingSecret, readReference, secretNamed } from "../secrets/secrets.ts";
import { checkVariableName } from "../workspaces/checks.ts";
import { workspacesOf } from "../workspaces/record.ts";

const MAX_SECRETS = 1000;
const MAX_VALUE_BYTES = 64 * 1024;

function secretView(row: SecretRow) {
  const { name, reference, version, updated_at, updated_by, problem } = row;
  return { name, hosts: hostsOf(row), reference, version, updated_at: isoTime(updated_at), updated_by, problem };
}

export const SECRETS: Handlers<Under<"secrets">> = {
  "secrets.list": ({ database, org }, paging) =>
    pageOf(database.selectFrom("secrets").selectAll().where("org_id", "=", org.id), paging, secretView),

  async "secrets.set"(call, { secret: name, ...given }) {
    const { gateway, org } = call;
    checkVariableName(name);
    call.target = name;
    if ((given.value === undefined) === (given.reference === undefined))
      throw invalid("A secret needs a value or a reference, and not both.");
    // It could have any value of the vault's delivered to its own workspace, as a file.
    if (given.reference !== undefined) requireMember(call.caller, "Setting a secret by reference");
    const reference = given.reference === undefined ? null : checkReference(given.reference);
    const places = given.hosts
      ?.map((text) => parsePlace(text, `The secret ${name}`))
      .map(({ host, port }) => placeText(host, port));
    const value = reference === null ? (given.value ?? "") : await readReference(gateway, org, reference, call.signal);
    if (Buffer.byteLength(value) > MAX_VALUE_BYTES)
      throw new HoldfastError("limit_exceeded", "A secret is at most 64 KiB. Keep larger data in a file.");
    const sealed = await gateway.vault.seal(value);
    const { row, isAmendment } = await call.change(async (queries) => {
      await lockOrg(queries, org.id);
      const before = await secretNamed(queries, org.id, name);
      const all = before
        ? []
        : await queries.selectFrom("secrets").select("name").where("org_id", "=", org.id).execute();
      if (all.length >= MAX_SECRETS)
        throw new HoldfastError("limit_exceeded", `An org has at most ${MAX_SECRETS} secrets. Remove some.`);
      // A new value for a placeholder's secret must not turn it into a file by a slip.
      const hosts = places ?? (before ? hostsOf(before) : []);
      if (hosts.length > 0) checkedValue(value, `The secret ${name}`);
      call.detail = { hosts, reference };
      const now = Date.now();
      const row: SecretRow = {
        org_id: org.id,
        name,
        position: before?.position ?? nextPosition(),
        version: (before?.version ?? 0) + 1,
        sealed,
        hosts: JSON.stringify(hosts),
        reference,
        problem: null,
        updated_at: now,
        updated_by: call.actor,
        poll_at: reference === null ? null : nextPoll(org),
      };
      await queries
        .insertInto("secrets")
        .values(row)
        .onConflict((conflict) => conflict.columns(["org_id", "name"]).doUpdateSet(row))
        .execute();
      const isAmendment = !!before && [before, row].some(hasHosts);
      if (isAmendment) await countAmendment(queries, org.id);
      return { row, isAmendment };
    });
    await spreadSecret(gateway, org.id, name, isAmendment);
    return secretView(row);
  },

  "secrets.remove": (call, { secret: name }) =>
    call.change(async (queries) => {
      call.target = name;
      await lockOrg(queries, call.org.id);
      if (!(await secretNamed(queries, call.org.id, name))) throw missingSecret(name);
      const user = (await workspacesOf(queries, call.org.id)).find(({ secrets }) => secrets.includes(name));
      if (user) {
        const wayOut = `Take it away first, with \`holdfast workspace update ${user.name} --unset-secret ${name}\``;
        throw new HoldfastError("in_use", `Workspace ${quoted(user.name)} has the secret ${name}. ${wayOut}.`);
      }
      await queries.deleteFrom("secrets").where("org_id", "=", call.org.id).where("name", "=", name).execute();
      return {};
    }),
};
