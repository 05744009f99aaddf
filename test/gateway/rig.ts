// A real gateway in a process of its own, and the ways of speaking to it.
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { basename, join } from "node:path";
import Sqlite from "libsql";
import { afterAll, expect, onTestFinished } from "vitest";
import { connect } from "../../src/index.ts";
import { openClient } from "../../src/remote/credentials.ts";
import { KEEPER, processesWith, tempFolder, tempHome } from "../support/machine.ts";
import { CLI, openCli, start } from "../support/programs.ts";
import { failureOf } from "../support/streams.ts";

function namesIn(folder) {
  return fs.statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? fs.readdirSync(folder) : [];
}

/** Kills every box of a gateway's home behind its back, as a reboot would. */
export function killBoxes(home, orgIds = namesIn(join(home, "orgs"))) {
  for (const org of orgIds) {
    const boxes = join(home, "orgs", org, "boxes");
    for (const id of namesIn(boxes)) execFileSync(KEEPER, ["kill", join(boxes, id), "-1"]);
  }
}

/** Ends the relays of the host "local", which would otherwise keep its shells for ever. */
export function killRelays(home) {
  for (const name of namesIn(join(home, "relays")).filter((name) => name.endsWith(".lock"))) {
    const pid = Number(fs.readFileSync(join(home, "relays", name), "utf8"));
    if (processesWith(join(home, "relays")).includes(pid)) spawnSync("kill", ["-KILL", String(pid)]);
  }
}

/** Someone who has a token. `call` takes an operation's name and input, and acts in `org`. */
export async function callerOf(url, token, org) {
  const client = await openClient({ url, token, org });
  onTestFinished(() => client.close());
  const env = { HOLDFAST_URL: url, HOLDFAST_TOKEN: token, HOLDFAST_ORG: client.org };
  let cli = null;
  return {
    token,
    org: client.org,
    client,
    env,
    call: (operation, input = {}, options = {}) => client.call(operation, input, { patient: false, ...options }),
    /** A request as it is given, but for the token. `path` follows /api/v1. */
    fetch: (path, { headers, ...init } = {}) =>
      fetch(`${url}/api/v1${path}`, { ...init, headers: { authorization: `Bearer ${token}`, ...headers } }),
    async connect(options = {}) {
      const runtime = await connect({ url, token, org: client.org, ...options });
      onTestFinished(() => runtime.close());
      return runtime;
    },
    /** The CLI, with a home of its own. */
    get cli() {
      cli ??= openCli(tempHome(), env);
      return cli;
    },
  };
}

/** It and its boxes end with the test. `flags` are those of `holdfast serve`. */
export async function startGateway({ flags = [], env = {}, atEnd = onTestFinished, ...given } = {}) {
  const home = given.home ?? tempFolder("gateway", atEnd);
  atEnd(() => killBoxes(home));
  atEnd(() => killRelays(home));
  let orgs = 0;
  const gateway = {
    home,
    url: "",
    port: 0,
    /** As `start` gives it. */
    process: undefined,
    /** On the port that it had before, if any. */
    async start(given = flags) {
      const command = [CLI, "serve", "--listen", `127.0.0.1:${gateway.port}`, ...given];
      gateway.process = start(command, { env: { HOLDFAST_HOME: home, ...env }, atEnd });
      const { child, stderr, done } = gateway.process;
      atEnd(() => child.kill("SIGKILL") && done);
      const listening = () => /"event":"listening",.*"address":".*?:(\d+)"/.exec(stderr.text);
      await new Promise((resolve, reject) => {
        child.stderr.on("data", function hear() {
          if (listening()) resolve(child.stderr.off("data", hear));
        });
        done.then(() => reject(new Error(`The gateway ended: ${stderr.text}`)));
      });
      gateway.port = Number(listening()[1]);
      gateway.url = `http://127.0.0.1:${gateway.port}`;
    },
    async kill(signal = "SIGKILL") {
      gateway.process.child.kill(signal);
      return gateway.process.done;
    },
    async restart(given) {
      await gateway.kill();
      await gateway.start(given);
    },
    /** What it has logged since its last start. */
    log: () =>
      gateway.process.stderr.text
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    /** One statement on its SQLite file, behind its back. */
    sql(text, ...values) {
      const database = new Sqlite(join(home, "gateway.db"));
      try {
        database.exec("pragma busy_timeout = 10000");
        const statement = database.prepare(text);
        return statement.reader ? statement.all(values) : statement.run(values);
      } finally {
        database.close();
      }
    },
    /** The folder that holds an org's boxes, images and volumes. */
    orgHome(name = "default") {
      const query = `select id from orgs where name = '${name}'`;
      const id = env.HOLDFAST_DATABASE
        ? execFileSync("psql", [env.HOLDFAST_DATABASE, "-Atc", query], { encoding: "utf8" }).trim()
        : gateway.sql(query)[0].id;
      return join(home, "orgs", id);
    },
    /** The first admin, acting in that org. */
    adminIn: (org) => callerOf(gateway.url, fs.readFileSync(join(home, "admin-token"), "utf8").trim(), org),
    /** A new member, by an invite. */
    async join(name, role = "member", org = "default") {
      const inviter = await gateway.adminIn(org);
      const { link } = await inviter.call("invites.create", { name, role });
      const { token } = await inviter.call("invites.accept", { code: link.split("#")[1] });
      return callerOf(gateway.url, token);
    },
    /** A new org, whose boxes end with the test. `admin` is the platform's, acting in it. */
    async addOrg(settings = {}, name = `org-${++orgs}`) {
      await (await gateway.adminIn()).call("orgs.create", { name });
      const admin = await gateway.adminIn(name);
      await admin.call("orgs.update", settings);
      const folder = gateway.orgHome(name);
      fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
      fs.symlinkSync(process.env.HOLDFAST_TEST_LAYERS, join(folder, "layers"));
      onTestFinished(() => killBoxes(home, [basename(folder)]));
      const audit = async () => (await admin.call("audit.list", { limit: 500 })).items.reverse();
      return { gateway, name, folder, admin, audit, join: (member, role) => gateway.join(member, role, name) };
    },
    admin: undefined,
  };
  await gateway.start();
  gateway.admin = await gateway.adminIn();
  return gateway;
}

/** Gives what takes the place of `onTestFinished`, for what a file's tests share. */
export function endingsOfFile() {
  const endings = [];
  afterAll(async () => {
    for (const ending of endings.reverse()) await ending();
  });
  return (ending) => endings.push(ending);
}

/** One gateway for a whole file, since starting it takes longer than most tests do. Gives what opens an org there. */
export function sharedGateway(options = (_atEnd) => ({})) {
  const atEnd = endingsOfFile();
  let starting = null;
  return async (settings?) => {
    starting ??= Promise.resolve(options(atEnd)).then((given) => startGateway({ ...given, atEnd }));
    return (await starting).addOrg(settings);
  };
}

/** Runs a script in a sandbox or a workspace, which must succeed, and gives what it printed. */
export async function output(caller, sandbox, script, more = {}) {
  const result = await caller.call("commands.run", { sandbox, command: ["sh", "-ec", script], ...more });
  expect(result, result.stderr).toMatchObject({ exit_code: 0 });
  return result.stdout.trim();
}

/** "ok", or the code of the error. */
export function outcomeOf(work) {
  return work.then(
    () => "ok",
    (error) => error.code,
  );
}

/** Resolves to the message of the error, which must have that code. */
export async function refusal(code, work) {
  const error = await failureOf(work);
  expect(error.code, error.message).toBe(code);
  return error.message;
}

/** All that a gateway has written down: its database, with what that has yet to fold in, and its log. */
export function recordsOf({ home, process }) {
  const files = fs.readdirSync(home).filter((name) => name.startsWith("gateway.db"));
  return files.map((name) => fs.readFileSync(join(home, name), "latin1")).join() + process.stderr.text;
}
