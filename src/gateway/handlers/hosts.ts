// Adding hosts, deciding on their keys, and removing them.
import { accessSync, constants, statSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { Input } from "../../api/operations/all.ts";
import { LOCAL_HOST } from "../../api/operations/hosts.ts";
import { duration } from "../../box/terms.ts";
import { parseDestination } from "../../hosts/ssh/destination.ts";
import { lockOrg } from "../../store/database.ts";
import { within } from "../../support/async.ts";
import { DAY_MS, SECOND_MS } from "../../support/durations.ts";
import { explained, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { requirePlatform } from "../access/roles.ts";
import { requireMember } from "../access/tokens.ts";
import type { Call, Claim, Handlers } from "../call.ts";
import { bounded } from "../orgs/settings.ts";
import type { HeldHost } from "../workbench/held-host.ts";
import { addHost, changeHost, type HostRecord, maySeeHost, PLAIN_RECORD } from "../workbench/host-record.ts";
import { deskOf, findHost, provideLocalHost } from "../workbench/places.ts";

// Each is one or two ssh processes.
const MAX_HOSTS = 100;
const LONGEST_GRACE_MS = 365 * DAY_MS;
// The host is shown as it is by then, and the try goes on.
const TRY_PATIENCE_MS = 50_000;

function graceOf(grace: string | number): number | null {
  if (typeof grace === "string" && grace.trim().toLowerCase() === "forever") return null;
  return bounded(duration(grace, "grace"), "grace", SECOND_MS, LONGEST_GRACE_MS);
}

function checkConfig(path: string): string {
  if (!path.startsWith("/")) throw invalid("ssh_config must be an absolute path, on the gateway's machine.");
  try {
    accessSync(path, constants.R_OK);
  } catch (error) {
    throw explained(`read the SSH config ${quoted(path)} on the gateway's machine`, error);
  }
  if (statSync(path).isDirectory()) throw invalid(`${quoted(path)} is a folder. Name the SSH config's file.`);
  return path;
}

async function recordFor(call: Call, input: Input<"hosts.create">): Promise<HostRecord> {
  const { caller, org } = call;
  const { ssh_config, grace } = input;
  if (call.gateway.config.cluster?.hasLastingHome === false) {
    const why = "This gateway has no disk that lasts, for an org's SSH key and for the keys of its hosts";
    throw new HoldfastError("unsupported", `${why}. The cluster's operator can set gateway.home.existingClaim.`);
  }
  const isAtHome = caller.isPlatformAdmin && caller.org.id === org.id;
  const identity = input.identity ?? (isAtHome || ssh_config !== undefined ? "gateway" : "org");
  const [destination, graceMs] = [parseDestination(input.destination), graceOf(grace)];
  if (identity === "gateway") requirePlatform(caller, "Using the SSH config and keys of the gateway's machine");
  else if (ssh_config !== undefined) throw invalid("A host that has the org's identity takes no SSH config.");
  else await deskOf(call).identity.vet(destination);
  const sshConfig = ssh_config === undefined ? null : checkConfig(ssh_config);
  return { ...PLAIN_RECORD, destination: input.destination.trim(), identity, sshConfig, graceMs };
}

async function create(call: Call, input: Input<"hosts.create">, claim: Claim): Promise<string> {
  const [{ name }, org_id] = [input, call.org.id];
  if (name === LOCAL_HOST) throw invalid('"local" is the gateway\'s own machine. Choose another name.');
  const record = await recordFor(call, input);
  return call.change(async (queries) => {
    await lockOrg(queries, org_id);
    if ((await queries.selectFrom("hosts").select("id").where("org_id", "=", org_id).execute()).length >= MAX_HOSTS)
      throw new HoldfastError("limit_exceeded", `The org has ${MAX_HOSTS} hosts. Remove some.`);
    const id = await addHost(queries, { org_id, name, creator_id: call.caller.holderId, creator: call.actor }, record);
    if (!id)
      throw new HoldfastError("already_exists", `A host named ${quoted(name)} already exists. Choose another name.`);
    call.detail = { id, destination: record.destination, identity: record.identity };
    await claim(queries, id);
    return id;
  });
}

async function after(trying: Promise<void>, held: HeldHost) {
  await within(TRY_PATIENCE_MS, trying);
  return held.view;
}

export const HOSTS: Handlers<`hosts.${"create" | "list" | "get" | "update" | "connect" | "trust" | "forgetKey" | "remove" | "publicKey"}`> =
  {
    async "hosts.create"(call, input) {
      requireMember(call.caller, "Adding a host");
      call.target = input.name;
      const id = await call.once(
        input,
        async (id) => id,
        (claim) => create(call, input, claim),
      );
      await deskOf(call).refresh();
      const held = await findHost(call, id, "use");
      return after(held.host.settled(), held);
    },

    async "hosts.list"(call) {
      const desk = deskOf(call);
      await desk.sync();
      await provideLocalHost(call);
      const seen = [...desk.hosts.values()].filter(({ record }) => maySeeHost(call.caller, record));
      const orderOf = ({ row }: HeldHost) => (row.name === LOCAL_HOST ? "" : row.position);
      return { items: seen.sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1)).map(({ view }) => view) };
    },

    "hosts.get": async (call, { host }) => (await findHost(call, host, "see")).view,

    async "hosts.update"(call, { host, grace }) {
      const [held, graceMs] = [await findHost(call, host, "own"), graceOf(grace)];
      call.detail.grace_ms = graceMs;
      await call.change((queries) => changeHost(queries, held.row.id, () => ({ graceMs })));
      await deskOf(call).refresh();
      return held.view;
    },

    async "hosts.connect"(call, { host }) {
      const held = await findHost(call, host, "use");
      return after(held.host.retry(), held);
    },

    async "hosts.trust"(call, { host, fingerprint }) {
      const held = await findHost(call, host, "own");
      const { status, offered } = held.host.state;
      if (!offered)
        throw new HoldfastError(
          "conflict",
          `Host ${quoted(held.row.name)} is ${status}, and has no new key to decide on.`,
        );
      if (fingerprint.trim() !== offered.fingerprint) {
        const what = `The host offers the key ${offered.fingerprint}, which is not that one.`;
        throw new HoldfastError("conflict", `${what} Check it on the host, with \`ssh-keygen -lf\` on its public key.`);
      }
      call.detail.fingerprint = offered.fingerprint;
      await call.auditAhead();
      await offered.trust();
      return after(held.host.retry(), held);
    },

    async "hosts.forgetKey"(call, { host }) {
      const held = await findHost(call, host, "own");
      const { identity, destination } = held.record;
      if (identity !== "org" || destination === null)
        throw invalid("This host goes by the known_hosts of the gateway's user. Change that with `ssh-keygen -R`.");
      await call.auditAhead();
      await deskOf(call).identity.forget(parseDestination(destination));
      return after(held.host.retry(), held);
    },

    async "hosts.remove"(call, { host, force }) {
      const [held, desk] = [await findHost(call, host, "own"), deskOf(call)];
      const { id, name } = held.row;
      if (name === LOCAL_HOST)
        throw invalid('"local" is the gateway\'s own machine, and stays. Close its terminals instead.');
      const running = () =>
        [...desk.terminals.values()].filter(({ row, terminal }) => row.host_id === id && !terminal.exit);
      await desk.sync();
      await call.change(async (queries) => {
        await lockOrg(queries, call.org.id);
        const count = running().length;
        if (count > 0 && !force) {
          const what = `Host ${quoted(name)} has ${count} ${count === 1 ? "terminal" : "terminals"} that may be running.`;
          throw new HoldfastError("in_use", `${what} Close them, or force it, which ends those that it can reach.`);
        }
        await queries.deleteFrom("hosts").where("id", "=", id).execute();
      });
      await desk.refresh();
      return {};
    },

    async "hosts.publicKey"(call) {
      requireMember(call.caller, "Having the org's SSH key");
      return { public_key: await deskOf(call).identity.publicKey() };
    },
  };
