// What a takeover costs 200 sandboxes, and what they cost a member and the database.
import assert from "node:assert";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { until, withCluster } from "./cluster.js";

const SANDBOXES = 200;
const PROBE_SECONDS = 0.5;
const ROUNDS = 3;
const CALM_MS = 4000;
// PostgreSQL counts a quiet connection's work up to 10 s late.
const [STATISTICS_DELAY_MS, LOAD_MS] = [11_000, 20_000];
const PROBE = fs.readFileSync(join(import.meta.dirname, "probe.py"), "utf8");

async function createAll({ call }, port, cmdOf = () => undefined) {
  const create = (at) =>
    call("POST", "/orgs/default/sandboxes", { cmd: cmdOf(at), allow: [`host.holdfast.internal:${port}`] });
  for (let done = 0; done < SANDBOXES; done += 10)
    await Promise.all(Array.from({ length: 10 }, (_, at) => create(done + at)));
}

/** A probe's pause lasts from its first try until it has arrived here. */
async function startTarget() {
  const [counts, lastBegun] = [new Map(), new Map()];
  let pauses = [];
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .once("data", (line) => {
        const [name, count, begun] = line.toString().split(" ").map(Number);
        pauses.push(Date.now() - begun);
        assert(count >= (counts.get(name) ?? 0), "A workload has started again.");
        counts.set(name, count);
        lastBegun.set(name, begun);
        socket.end("!");
      }),
  );
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 2048 }).unref(), "listening");
  /** The longest, from the start of `work` until every sandbox has got through after it. */
  const longestPauseIn = async (work) => {
    pauses = [];
    await work();
    const end = Date.now();
    await until(() => lastBegun.size === SANDBOXES && [...lastBegun.values()].every((begun) => begun > end));
    return Math.round(pauses.reduce((most, pause) => Math.max(most, pause), 0));
  };
  return { port: server.address().port, longestPauseIn };
}

export function measureTakeovers(folder) {
  return withCluster(folder, async (cluster) => {
    const { port, longestPauseIn } = await startTarget();
    const members = [await cluster.addMember(), await cluster.addMember()];
    await createAll(cluster, port, (at) => ["python3", "-Sc", PROBE, `${at}`, `${port}`, `${PROBE_SECONDS}`]);
    const identities = async () => (await cluster.sandboxes()).map((box) => [box.pid, box.generation, box.route.id]);
    const [before, longest] = [await identities(), { calm: 0, SIGTERM: 0, SIGKILL: 0, SIGSTOP: 0 }];
    const note = async (kind, work) => {
      longest[kind] = Math.max(longest[kind], await longestPauseIn(work));
    };
    await longestPauseIn(() => setTimeout(CALM_MS));
    for (const signal of ["SIGTERM", "SIGKILL", "SIGSTOP"].flatMap((signal) => Array(ROUNDS).fill(signal))) {
      // As in a rolling restart: the new member is there first, and has yet to carry anything.
      const old = members.shift();
      members.push(await cluster.addMember());
      const admissions = () => members.reduce((sum, member) => sum + member.count('"admitted"'), 0);
      if (signal === "SIGTERM") await note("calm", () => setTimeout(CALM_MS));
      await note(signal, async () => {
        process.kill(old.pid, signal);
        await until(() => admissions() >= SANDBOXES);
      });
      await old.stop(signal === "SIGTERM" ? signal : "SIGKILL");
    }
    assert.deepEqual(await identities(), before);
    const { calm, SIGTERM, SIGKILL, SIGSTOP } = longest;
    return (
      `The longest pause of ${SANDBOXES} probing sandboxes: ${SIGTERM} ms for leaving (target: 100), which is ` +
      `${(SIGTERM / calm).toFixed(2)} times the ${calm} ms of calm; ${SIGKILL} ms for a killed member and ` +
      `${SIGSTOP} ms for a frozen one (target: 3000). No workload restarted.`
    );
  });
}

function residentKiB(pid) {
  return Number(/^VmRSS:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}

/** Each statement outside a transaction is one. The rows are of the gateways' tables, and not the server's own. */
async function databaseLoad({ sql }) {
  const query = `select xact_commit, (select sum(seq_tup_read) from pg_stat_user_tables)
    + (select sum(idx_tup_read) from pg_stat_user_indexes) from pg_stat_database where datname = 'postgres'`;
  const read = () => sql(query).split("|").map(Number);
  // Until it has statistics, PostgreSQL reads a small table whole. It gathers them itself within a minute.
  sql("analyze");
  await setTimeout(STATISTICS_DELAY_MS);
  const before = read();
  await setTimeout(LOAD_MS);
  const [transactions, rows] = read().map((count, at) => Math.round((count - before[at]) / (LOAD_MS / 1000)));
  return `${transactions} transactions and ${rows} rows`;
}

export function measureIdlePool(folder) {
  return withCluster(folder, async (cluster) => {
    const member = await cluster.addMember();
    const [empty, emptyKiB] = [await databaseLoad(cluster), residentKiB(member.pid)];
    await createAll(cluster, 80);
    await until(() => member.count('"admitted"') === SANDBOXES);
    const [full, eachKiB] = [await databaseLoad(cluster), (residentKiB(member.pid) - emptyKiB) / SANDBOXES];
    for (let more = 0; more < 3; more++) await cluster.addMember();
    return [
      `An idle sandbox adds ${eachKiB.toFixed(0)} KiB (target: 200) to its member's ${Math.round(emptyKiB / 1024)} MiB.`,
      `The database's work each second, with two gateways and one member: ${empty}. With ${SANDBOXES} sandboxes: ` +
        `${full}. With four members too: ${await databaseLoad(cluster)}.`,
    ];
  });
}
