// Two gateways on a PostgreSQL of their own, with their default settings, and members that come and go.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { freePort } from "../../test/support/ports.js";
import { CLI, withoutExtraRoots } from "../measure.js";

const NOBODY = 65_534;

export async function until(isDone) {
  while (!(await isDone())) await setTimeout(50);
}

/** Its log goes to a file, so that reading it takes nothing from what is measured. */
function launch(log, [program, ...words], options) {
  const child = spawn(program, words, { ...options, stdio: ["ignore", "ignore", fs.openSync(log, "w")] });
  const closed = once(child, "close");
  const count = (pattern) => fs.readFileSync(log, "utf8").split(pattern).length - 1;
  return { pid: child.pid, count, stop: (signal = "SIGTERM") => child.kill(signal) && closed };
}

export async function startPostgres(folder) {
  const [data, port] = [join(folder, "data"), await freePort()];
  const bin = `/usr/lib/postgresql/${fs.readdirSync("/usr/lib/postgresql").at(-1)}/bin`;
  const owner = process.geteuid() === 0 ? { uid: NOBODY, gid: NOBODY, cwd: "/" } : {};
  fs.mkdirSync(data, 0o700);
  if (owner.uid) fs.chownSync(data, NOBODY, NOBODY);
  execFileSync(`${bin}/initdb`, ["-U", "app", "-A", "trust", "-E", "UTF8", data], owner);
  const server = launch(join(folder, "postgres.log"), [`${bin}/postgres`, "-D", data, "-p", port, "-k", ""], owner);
  await until(() => server.count("ready to accept"));
  const url = `postgresql://app@127.0.0.1:${port}/postgres`;
  return { ...server, url, sql: (text) => execFileSync(`${bin}/psql`, [url, "-Atc", text], { encoding: "utf8" }) };
}

export async function withCluster(parent, work) {
  const folder = fs.mkdtempSync(join(parent, "pool-"));
  for (const path of [parent, folder]) fs.chmodSync(path, 0o755);
  const [home, tokenFile, postgres] = [join(folder, "home"), join(folder, "token"), await startPostgres(folder)];
  const env = { ...withoutExtraRoots(), HOLDFAST_HOME: home, HOLDFAST_DATABASE: postgres.url };
  const [programs, urls] = [[], []];
  const holdfast = async (words, awaited) => {
    const program = launch(join(folder, `${programs.length}.log`), [CLI, ...words], { env });
    programs.push(program);
    await until(() => program.count(awaited));
    return program;
  };
  const call = async (method, path, body) => {
    const headers = { authorization: `Bearer ${fs.readFileSync(join(home, "admin-token"), "utf8").trim()}` };
    const response = await fetch(`${urls[0]}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  const sandboxes = async () => (await call("GET", "/orgs/default/sandboxes?limit=500")).items;
  const removeAll = async () => {
    for (const { id } of await sandboxes()) await call("DELETE", `/orgs/default/sandboxes/${id}?force=true`);
  };
  try {
    for (const port of [await freePort(), await freePort()]) {
      await holdfast(["serve", "--no-supervisor", "--listen", port], '"listening"');
      urls.push(`http://127.0.0.1:${port}`);
    }
    fs.writeFileSync(tokenFile, (await call("POST", "/pool/tokens")).token);
    await call("PATCH", "/orgs/default", { open_ranges: ["127.0.0.0/8"] });
    const addMember = () =>
      holdfast(["supervisor", "--gateway", urls.reverse().join(), "--token-file", tokenFile], '"attached"');
    return await work({ call, addMember, sandboxes, removeAll, sql: postgres.sql }).finally(removeAll);
  } finally {
    await Promise.all(programs.map((program) => program.stop()));
    await postgres.stop("SIGINT");
  }
}
