// A gateway on loopback, with its default settings, against the same work on an embedded runtime.
import assert from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { connect } from "holdfast";
import { CLI, compare, median, processorTime } from "./measure.js";

const IDLE_SANDBOXES = 500;
const WATCH_MS = 30_000;
const [FEW_RECORDS, MANY_RECORDS] = [100, 10_000];

/** `work` gets a runtime on a new gateway, with that gateway's pid, URL and token, and what GETs from it. */
export async function withGateway(folder, work) {
  const home = fs.mkdtempSync(join(folder, "gateway-"));
  const log = fs.openSync(join(home, "log"), "w");
  const env = { ...process.env, HOLDFAST_HOME: home };
  const server = spawn(CLI, ["serve", "--listen", "0"], { env, stdio: ["ignore", "pipe", log] });
  const [url] = /http\S+/.exec(await once(server.stdout, "data"));
  const token = fs.readFileSync(join(home, "admin-token"), "utf8").trim();
  const ask = async (path) =>
    (await fetch(`${url}/api/v1${path}`, { headers: { authorization: `Bearer ${token}` } })).json();
  const runtime = await connect({ url, token });
  try {
    return await work(runtime, { ask, url, token, pid: server.pid });
  } finally {
    await runtime.close();
    server.kill();
    await once(server, "close");
    fs.closeSync(log);
  }
}

function against(folder, rounds, workOn) {
  return (embedded) =>
    withGateway(folder, async (remote) =>
      compare({ rounds, ours: await workOn(remote), peer: await workOn(embedded) }),
    );
}

async function inBatches(count, work) {
  for (let done = 0; done < count; done += 20) await Promise.all(Array.from({ length: 20 }, work));
}

/** `work` gets what fetches the last page of a gateway that has that many sandboxes. */
function withLastPage(folder, count, work) {
  return withGateway(folder, async (runtime, { ask }) => {
    await inBatches(count, () => runtime.create());
    const path = "/orgs/default/sandboxes?limit=100";
    let query = "";
    for (let { next } = await ask(path); next; { next } = await ask(path + query)) query = `&after=${next}`;
    return work(async () => assert.equal((await ask(path + query)).items.length, 100));
  });
}

export function gatewayCases(folder) {
  const peer = "embedded";
  return [
    {
      key: "gateway-run",
      work: "Create, run `true` and remove, through a gateway",
      peer,
      atMost: 3,
      measure: against(folder, 300, (runtime) => async () => {
        const box = await runtime.create();
        await box.run(["true"], { check: true });
        await box.remove({ force: true });
      }),
    },
    {
      key: "gateway-exec",
      work: 'box.run(["true"]), through a gateway',
      peer,
      async measure(embedded) {
        const inOneBox = async (runtime) => {
          const box = await runtime.create({ autoRemove: true });
          return () => box.run(["true"], { check: true });
        };
        const times = await against(folder, 1000, inOneBox)(embedded);
        const addedMs = median(times.ours) - median(times.peer);
        return { ...times, note: `A gateway adds ${addedMs.toFixed(2)} ms to an exec (target: 3).` };
      },
    },
    {
      key: "gateway-hundred",
      work: "100 sandboxes at once, node -v",
      peer,
      atMost: 1.5,
      measure(embedded) {
        const boxes = [];
        const removeAll = () => Promise.all(boxes.splice(0).map((box) => box.remove({ force: true })));
        const hundredOn = (runtime) => () => {
          const one = async () => {
            const box = await runtime.create();
            boxes.push(box);
            await box.run(["node", "-v"], { check: true });
          };
          return Promise.all(Array.from({ length: 100 }, one));
        };
        return withGateway(folder, (remote) =>
          compare({ rounds: 11, ours: hundredOn(remote), peer: hundredOn(embedded), before: removeAll }).finally(
            removeAll,
          ),
        );
      },
    },
    {
      key: "gateway-list",
      work: `The last page of 100, among ${MANY_RECORDS} sandboxes`,
      peer: `among ${FEW_RECORDS}`,
      measure: () =>
        withLastPage(folder, MANY_RECORDS, (ours) =>
          withLastPage(folder, FEW_RECORDS, (peer) => compare({ rounds: 200, ours, peer })),
        ),
    },
  ];
}

export function measureIdleGateway(folder) {
  return withGateway(folder, async (runtime, { pid }) => {
    await inBatches(IDLE_SANDBOXES, async () => (await runtime.create({ autoRemove: true })).run(["true"]));
    const keepers = (await runtime.list()).map((info) => info.pid);
    const total = () => [pid, ...keepers].reduce((sum, each) => sum + processorTime(each), 0);
    await setTimeout(2000); // for that work to be over
    const before = total();
    await setTimeout(WATCH_MS);
    const percent = (100 * (total() - before)) / WATCH_MS;
    return `A gateway and ${keepers.length} idle sandboxes take ${percent.toFixed(2)}% of a core (target: 1).`;
  });
}
