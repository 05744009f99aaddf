// Clients of two gateways on PostgreSQL, behind one address, with members that carry their boxes' connections.
import { once } from "node:events";
import * as fs from "node:fs";
import { connect, createServer } from "node:net";
import { CLI } from "../../bench/measure.js";
import { startPostgres } from "../../bench/pool/cluster.js";
import { keeperTargets } from "./chaos.js";
import { Clients } from "./clients.js";
import { cgroupLeaks, fileLeaks, mountLeaks, processLeaks, rowLeaks } from "./leaks.js";
import { tryLimits } from "./limits.js";
import { newWorld, soak } from "./load.js";
import { startOutside } from "./outside.js";
import { Program } from "./program.js";

const MIX = { run: 4, session: 4, job: 2, detached: 2, throwaway: 2, policy: 6, volume: 1, paced: 2, following: 2 };
// The soak has a network of its own, and these are below the ports that the kernel hands out.
const [FRONT_PORT, ...PORTS] = [7400, 7401, 7402];
const urlOf = (port) => `http://127.0.0.1:${port}`;
// What a gateway may keep open to its database.
const DATABASE_CONNECTIONS = 19;

/** Leads connections to the gateways by turns, and past one that is down. */
async function startFront() {
  let turns = 0;
  const lead = (client, [port, ...others]) => {
    const server = connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });
    server.once("error", () => (others.length > 0 ? lead(client, others) : client.destroy()));
    server.once("connect", () => {
      if (client.destroyed) return server.destroy();
      server.removeAllListeners("error").on("error", () => client.destroy());
      client
        .on("close", () => server.destroy())
        .pipe(server)
        .pipe(client);
    });
  };
  const front = createServer({ allowHalfOpen: true, noDelay: true }, (client) =>
    lead(
      client.on("error", () => {}),
      turns++ % 2 ? PORTS : PORTS.toReversed(),
    ),
  );
  await once(front.listen(FRONT_PORT, "127.0.0.1"), "listening");
}

function startAll(report, readyEvent, env, kind, commands) {
  const start = (words, index) =>
    new Program(report, {
      name: `${kind} ${index}`,
      words: [CLI, ...words],
      env,
      readyEvent,
      isSpared: index === 0,
    }).start();
  return Promise.all(commands.map(start));
}

async function restart(program) {
  await program.kill();
  return program.start();
}

export async function pool(settings) {
  const { report, folder, home, temporary } = settings;
  const [mount, postgres] = [mountLeaks(temporary), await startPostgres(folder), await startFront()];
  const flags = [
    "--no-supervisor",
    "--public-url",
    urlOf(FRONT_PORT),
    "--client-lease",
    `${settings["client-lease"]}s`,
  ];
  const serving = PORTS.map((port) => ["serve", "--listen", `${port}`, ...flags]);
  const gateways = await startAll(
    report,
    "listening",
    { HOLDFAST_HOME: home, HOLDFAST_DATABASE: postgres.url },
    "gateway",
    serving,
  );

  const token = fs.readFileSync(`${home}/admin-token`, "utf8").trim();
  const ask = async (method, path, body) => {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(`${urlOf(FRONT_PORT)}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  await ask("PATCH", "/orgs/default", { open_ranges: ["127.0.0.0/8"] });
  fs.writeFileSync(`${folder}/token`, (await ask("POST", "/pool/tokens")).token);
  const attaching = Array.from({ length: settings.members }, (_, index) => {
    const urls = (index % 2 ? PORTS : PORTS.toReversed()).map(urlOf);
    return ["supervisor", "--gateway", urls.join(), "--token-file", `${folder}/token`];
  });
  const members = await startAll(report, "attached", { HOLDFAST_HOME: "/nonexistent" }, "member", attaching);
  const clients = await new Clients().start(report, settings.clients, {
    HOLDFAST_URL: urlOf(FRONT_PORT),
    HOLDFAST_TOKEN: token,
  });

  const [outside, longStream] = [await startOutside(report), { mebibytes: 12, bursts: 12 }];
  const org = postgres.sql("select id from orgs").trim();
  const world = newWorld({ ...settings, clients, outside, longStream, boxes: `${home}/orgs/${org}/boxes` });
  const row = rowLeaks(postgres.sql);
  const { limits, parent } = await tryLimits(world);
  world.limits = limits;

  const killGateway = async () => {
    world.blows.gateways++;
    world.blows.isGatewayDown = true;
    await restart(gateways[1]);
    world.blows.isGatewayDown = false;
    return true;
  };
  // A pool's clients each keep a connection for every life at once, and more for a while.
  const idle = 2 * settings.atOnce;
  await soak(world, {
    mix: { ...MIX, limits: limits ? 1 : 0 },
    progress: (elapsedMs) => elapsedMs / 1000 / settings.seconds,
    targets: {
      clients: { gaps: 4, strike: (random) => clients.killOne(random) },
      gateways: { gaps: 8, strike: killGateway },
      members: { gaps: 8, strike: (random) => restart(random.pick(members.slice(1))) },
      ...keeperTargets(world, 3),
    },
    spared: [
      { program: clients.programs[0], connections: idle },
      { program: gateways[0], connections: DATABASE_CONNECTIONS + 3 * members.length + idle },
      { program: members[0], connections: 4 },
    ],
    leaks: {
      process: processLeaks([...clients.programs, ...gateways, ...members], postgres.pid),
      ...(mount && { mount }),
      file: fileLeaks(home, temporary),
      row,
      ...(limits && { cgroup: cgroupLeaks(world.harmed, parent) }),
    },
  });
}
