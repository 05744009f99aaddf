import { connect } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { killedStatus } from "../../src/keeper/messages.ts";
import { KeeperProcess } from "../../src/keeper/process.ts";
import { Pacing, Program, Stdin } from "../../src/keeper/protocol.ts";
import { randomId } from "../../src/support/text.ts";
import { KEEPER, tempFolder } from "./machine.ts";
import { start } from "./programs.ts";

export function command(argv, more = {}) {
  return {
    program: Program.command,
    argv,
    env: { PATH: process.env.PATH },
    uid: process.geteuid(),
    gid: process.getegid(),
    cwd: "/",
    makeCwd: false,
    stdin: Stdin.open,
    terminal: null,
    timeoutMs: null,
    ...more,
  };
}

/** The keeper's serving half, with no box around it. */
export async function bareKeeper({ launcher = [KEEPER], holdMs = 0 } = {}) {
  const path = join(tempFolder(), "socket");
  const server = start([...launcher, "serve", path]);
  await server.stdout.until(/^ready/);

  const open = (rights?) => {
    const connection = new KeeperConnection(connect(path), rights);
    onTestFinished(() => connection.close());
    return connection;
  };
  let current = open();
  await current.start(command([]));
  const route = {
    holdMs,
    async connect() {
      if (!current.isOpen) current = open();
      return current;
    },
    remains: async () => ({ exit: killedStatus() }),
  };
  return {
    path,
    server,
    open,
    route,
    cutLink: () => current.close(),
    spawn: (argv, more?) =>
      new KeeperProcess(route, { id: randomId(), pacing: Pacing.paced, command: command(argv, more) }),
    async stop() {
      await open().stop(0);
      return server.done;
    },
  };
}
