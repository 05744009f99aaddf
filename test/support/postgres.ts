// Debian's PostgreSQL, on loopback unless told, for the length of a test or of a file.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { onTestFinished } from "vitest";
import { isRoot, tempFolder } from "./machine.ts";
import { freePort } from "./ports.js";
import { start } from "./programs.ts";

const NOBODY = 65_534;

export const POSTGRES = ["psql", "pg_createcluster"];

/** Its user "app" needs no password. `database` makes an empty one, and gives its URL. */
export async function startPostgres(atEnd = onTestFinished, address = "127.0.0.1") {
  const [data, port] = [tempFolder("data", atEnd), await freePort()];
  const bin = `/usr/lib/postgresql/${fs.readdirSync("/usr/lib/postgresql").at(-1)}/bin`;
  const owner = isRoot ? { uid: NOBODY, gid: NOBODY, cwd: "/" } : {};
  if (isRoot) fs.chownSync(data, NOBODY, NOBODY);
  execFileSync(`${bin}/initdb`, ["--no-sync", "-U", "app", "-A", "trust", "-E", "UTF8", data], owner);
  fs.appendFileSync(`${data}/pg_hba.conf`, "host all all all trust\n");
  const urlOf = (name) => `postgresql://app@${address}:${port}/${name}`;
  let [server, databases] = [null, 0];
  const postgres = {
    port,
    async start() {
      server = start([`${bin}/postgres`, "-D", data, "-p", String(port), "-h", address, "-k", "", "-F"], {
        ...owner,
        atEnd,
      });
      atEnd(postgres.stop);
      await server.stderr.until("ready to accept");
    },
    async stop() {
      server.child.kill("SIGQUIT");
      await server.done;
    },
    database() {
      execFileSync(`${bin}/psql`, [urlOf("postgres"), "-qc", `create database d${++databases}`]);
      return urlOf(`d${databases}`);
    },
  };
  await postgres.start();
  return postgres;
}
