// Real gateways and members on PostgreSQL, with links that a test can cut, and boxes that show any harm done to them.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { endingsOfFile, output, startGateway } from "../gateway/rig.ts";
import { converse, HOST, PYTHON } from "../network/support/world.ts";
import { isAlive, tempFolder, testWith } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { CLI, start } from "../support/programs.ts";
import { serve } from "../support/servers.ts";

export { HOST };

/** For a test in which no lease is to run out, however slow the machine is. */
export const LONG_LEASE = ["--pool-lease", "60s"];
export const poolTest = testWith(...POSTGRES, PYTHON);

const ROUTE_EVENTS = ["admitted", "withdrawn", "relinquished", "superseded"];

// Its count is nowhere but in its memory.
const WORKLOAD = `
import errno, itertools, socket, sys, time
def attempt(port):
    with socket.socket() as link: return errno.errorcode.get(link.connect_ex(("${HOST}", int(port))), "connected")
for count in itertools.count():
    print(count, *map(attempt, sys.argv[1:]))
    time.sleep(0.1)`;

const CONNECT = `import errno, socket, sys
print(errno.errorcode.get(socket.socket().connect_ex(("${HOST}", int(sys.argv[1]))), "connected"))`;

/** Asking a server, or reading a whole log, any oftener would slow what is being waited for. */
export function eventually(look) {
  return expect.poll(look, { interval: 75 });
}

export function eventsOf({ process }, ...events) {
  const lines = process.stderr.text.split("\n").slice(0, -1);
  return lines.map((line) => JSON.parse(line)).filter(({ event }) => events.length === 0 || events.includes(event));
}

/** What each did, and when, is usually the only way to tell why a test has failed. */
function showLogOnFailure(name, server) {
  const lines = () => eventsOf(server).filter(({ event }) => event !== "request");
  onTestFailed(() =>
    console.error(
      lines()
        .map((line) => `${name} ${JSON.stringify(line)}`)
        .join("\n"),
    ),
  );
  return server;
}

/** A gateway, a member or a pid. Returns what lets it go on. */
export function freeze(what) {
  const pid = what.process?.child.pid ?? what;
  process.kill(pid, "SIGSTOP");
  const thaw = () => void (isAlive(pid) && process.kill(pid, "SIGCONT"));
  onTestFinished(thaw);
  return thaw;
}

/** It leads to the first of `ports` that answers. Once it is cut, nothing passes and neither end is told. */
export async function proxyTo(...ports) {
  let [isCut, held] = [false, []];
  const lead = (client, [port, ...others]) => {
    const server = connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });
    server.once("error", () => (others.length > 0 ? lead(client, others) : client.destroy()));
    server.once("connect", () => {
      server.removeAllListeners("error").on("error", () => client.destroy());
      client.setNoDelay().on("close", () => isCut || server.destroy());
      held.push(client.pipe(server).pipe(client), server);
      if (isCut) proxy.cut();
    });
  };
  const { port } = await serve((client) => (isCut ? held.push(client) : lead(client, ports)));
  const proxy = {
    port,
    url: `http://127.0.0.1:${port}`,
    cut() {
      isCut = true;
      for (const socket of held) socket.unpipe().pause();
    },
    mend() {
      for (const socket of held) socket.destroy();
      [isCut, held] = [false, []];
    },
  };
  onTestFinished(proxy.mend);
  return proxy;
}

export function startMember(name, urls, tokenFile, flags = []) {
  const words = ["supervisor", "--gateway", urls.join(), "--token-file", tokenFile, "--name", name, ...flags];
  // It needs nothing of the gateways' home but the addresses that it is given.
  const process = start([CLI, ...words], { env: { HOLDFAST_HOME: "/nonexistent" } });
  const member = {
    name,
    process,
    kill: (signal = "SIGKILL") => process.child.kill(signal) && process.done,
    /** Resolves once its last word is that it is attached, to that gateway if one is given. */
    attached: (url?) =>
      eventually(() => eventsOf(member, "attached", "detached").at(-1) ?? process.stderr.text).toMatchObject({
        event: "attached",
        ...(url && { gateway: url }),
      }),
    async fetch(path) {
      await process.stderr.until(/"listening".*\n/);
      return fetch(`http://${eventsOf(member, "listening")[0].address}${path}`);
    },
    /** Such as "admitted 2". */
    history: (route) =>
      eventsOf(member, ...ROUTE_EVENTS).flatMap((line) => (line.route === route ? `${line.event} ${line.term}` : [])),
    says: (route, ...history) => eventually(() => member.history(route)).toEqual(history),
  };
  return showLogOnFailure(name, member);
}

/** One server for a whole file. Gives what makes an empty database there. */
export function sharedPostgres() {
  const atEnd = endingsOfFile();
  let starting = null;
  return async () => {
    starting ??= startPostgres(atEnd);
    return (await starting).database();
  };
}

/** With no `database` it is on SQLite. Its org may reach `allowed`, an echo server, and `denied`, another. */
export async function startPool(database, { gateways: count = 1, flags = [] } = {}) {
  const [home, env] = [tempFolder("gateway"), database ? { HOLDFAST_DATABASE: database } : {}];
  const addGateway = async (more = {}) => {
    const gateway = await startGateway({ home, env, flags: ["--no-supervisor", ...flags], ...more });
    return showLogOnFailure(gateway.url, gateway);
  };
  // Together, so that each may be the one to found the database.
  const gateways = await Promise.all(Array.from({ length: count }, () => addGateway()));
  const [{ admin }] = gateways;
  const [allowed, denied] = await Promise.all([0, 1].map(() => serve((socket) => socket.pipe(socket))));
  await admin.call("orgs.update", { open_ranges: ["127.0.0.0/8"], max_workspaces: 9 });
  const orgHome = gateways[0].orgHome();
  fs.mkdirSync(orgHome, { recursive: true, mode: 0o700 });
  fs.symlinkSync(process.env.HOLDFAST_TEST_LAYERS, join(orgHome, "layers"));
  const tokenFile = join(tempFolder(), "token");
  fs.writeFileSync(tokenFile, (await admin.call("pool.createToken")).token);

  const pool = {
    home,
    gateways,
    admin,
    allowed,
    denied,
    tokenFile,
    addGateway,
    sql: (text) => execFileSync("psql", [database, "-Atqc", text], { encoding: "utf8" }).trim(),
    /** Runs `statement` in a transaction, and resolves to what commits that. */
    async hold(statement) {
      const psql = start(["psql", database, "-Atq"], { input: null });
      psql.child.stdin.write(`begin; ${statement}; select 'held';\n`);
      await psql.stdout.until("held");
      return (last = "") => psql.child.stdin.end(`${last}; commit;\n`) && psql.done;
    },
    /** Resolves when that many statements that start so are waiting for a lock. */
    blocked(start, count = 1) {
      const query = `select count(*) from pg_stat_activity
        where wait_event_type = 'Lock' and datname = current_database() and query like '${start}%'`;
      return eventually(() => Number(pool.sql(query))).toBeGreaterThanOrEqual(count);
    },
    async addMember(name, { urls = gateways.map(({ url }) => url), flags = [] } = {}) {
      const member = startMember(name, urls, tokenFile, flags);
      await member.attached();
      return member;
    },
    /** What the gateways have logged since they last started. */
    takeovers: () =>
      gateways.flatMap((gateway) => eventsOf(gateway, "takeover")).map(({ time, level, event, ...rest }) => rest),
    openBox: (options) => openBox(pool, options),
  };
  return pool;
}

/** With `works`, its main command tries both servers all the while. */
async function openBox({ admin, allowed, denied }, { by = admin, works = true } = {}) {
  const cmd = works ? [PYTHON, "-uc", WORKLOAD, `${allowed.port}`, `${denied.port}`] : undefined;
  const made = await by.call("sandboxes.create", { cmd, allow: [`${HOST}:${allowed.port}`] });
  const [sandbox, handle] = [made.id, await (await by.connect()).get(made.id)];
  const lines = async () =>
    (await by.call("commands.output", { sandbox, process: "main" })).stdout.split("\n").slice(0, -1);
  // Its pid, and the tick at which it began.
  const birth = () => output(by, sandbox, "cut -d' ' -f1,22 /proc/$(pgrep -of itertools)/stat");
  const born = works && (await birth());
  const box = {
    ...made,
    handle,
    warnings: made.warnings,
    route: made.route.id,
    view: () => by.call("sandboxes.get", { sandbox }),
    /** "connected", or the name of the error. */
    connect: async ({ port }) => (await handle.run([PYTHON, "-c", CONNECT, `${port}`])).stdout.trim(),
    converse: () => converse(handle, HOST, allowed.port),
    /** It is the same process, it counts on, and none of its tries has ever had another outcome than it should. */
    async expectUnharmed() {
      const seen = (await lines()).length;
      await eventually(async () => (await lines()).length).toBeGreaterThan(seen + 1);
      const all = await lines();
      expect(all).toEqual(all.map((_, count) => `${count} connected EACCES`));
      const { pid, generation, started_at } = made;
      expect(await box.view()).toMatchObject({ pid, generation, started_at, problem: null, route: { id: box.route } });
      expect([await birth(), denied.sockets]).toEqual([born, []]);
    },
  };
  return box;
}
