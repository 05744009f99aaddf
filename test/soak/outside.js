// Two servers on loopback: one that boxes may reach, which sends a pattern, and one that they may not.
import { once } from "node:events";
import { createServer } from "node:net";
import { Pattern, Reading } from "./pattern.js";
import { Broken } from "./report.js";

const HOST = "host.holdfast.internal";
const MAX_BYTES = 2 ** 19;
// A connection is reset when its supervisor is killed, but never this often running.
const MAX_TRIES = 8;

async function listen(onSocket) {
  const server = createServer((socket) => onSocket(socket.on("error", () => {}))).listen(0, "127.0.0.1");
  await once(server, "listening");
  return server.address().port;
}

export async function startOutside(report) {
  const patterns = new Map();
  const open = await listen((socket) => socket.once("data", (name) => socket.end(patterns.get(`${name}`)?.slice())));
  const denied = await listen((socket) => {
    report.fail("denied traffic never passes", "a box reached the port that it was not allowed");
    socket.destroy();
  });
  const dial = (port) => `exec 3<>/dev/tcp/${HOST}/${port}`;

  async function fetches(life, pattern) {
    const script = `(${dial(denied)}) 2>/dev/null; ${dial(open)} && printf ${life.name} >&3 && exec cat <&3`;
    const result = await life.call("box", "run", ["bash", "-c", script]);
    const reading = new Reading(pattern, { isPaced: true });
    reading.take(Buffer.from(result.stdout));
    if (result.exitCode === 0) reading.finish();
    report.count("connections out", result.exitCode === 0 ? "whole" : "cut with an error");
    return result;
  }

  return {
    allowed: `${HOST}:${open}`,
    async visit(life) {
      patterns.set(life.name, new Pattern(life.random, MAX_BYTES));
      try {
        for (let tries = 1; ; tries++) {
          const { exitCode, stderr } = await fetches(life, patterns.get(life.name));
          if (exitCode === 0) return;
          if (tries === MAX_TRIES) throw new Broken("the network comes back", `${exitCode}: ${stderr}`);
        }
      } finally {
        patterns.delete(life.name);
      }
    },
  };
}
