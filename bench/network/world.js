// What the network's cases share: a host, policies for it, and clients that time themselves.
import * as fs from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const HOST = "api.public.test";
export const INSPECTED = { protocol: "rest", enforcement: "enforce", access: "full" };
export const CLIENT = ["/usr/bin/python3", "-c", fs.readFileSync(join(import.meta.dirname, "client.py"), "utf8"), HOST];

export function policyWith(rules = {}, otherEndpoints = 0) {
  const others = Array.from({ length: otherEndpoints }, (_, at) => ({
    host: `${at % 2 ? "*" : "a"}.n${at}.test`,
    port: 443,
  }));
  const endpoints = [{ host: HOST, ports: [80, 443], ...rules }, ...others];
  return { version: 1, network_policies: { api: { endpoints, binaries: [{ path: "/usr/bin/*" }] } } };
}

export async function inBox(runtime, options, work) {
  const box = await runtime.create({ ...options, autoRemove: true });
  await box.start();
  return work(box).finally(() => box.remove({ force: true }));
}

/** Of a process that runs CLIENT: a function that has it time so many requests. */
export function timerOf({ stdin, stdout, stderr }) {
  stderr.pipe(process.stderr, { end: false });
  const lines = createInterface({ input: stdout })[Symbol.asyncIterator]();
  return async (count) => {
    stdin.write(`${count}\n`);
    return (await lines.next()).value.split(" ").map(Number);
  };
}

export async function timerIn(box) {
  return timerOf(await box.exec(CLIENT, { stdin: true }));
}

/** Times in ms, by name. The timers take turns, after enough requests for Node to have compiled its hot code. */
export async function inTurns(timers, { warmUp = 2000, rounds = 20 } = {}) {
  const times = Object.fromEntries(Object.keys(timers).map((name) => [name, []]));
  for (const time of Object.values(timers)) await time(warmUp);
  for (let round = 0; round < rounds; round++) {
    for (const [name, time] of Object.entries(timers)) times[name].push(...(await time(100)));
  }
  return times;
}
