// Makes each call with 0, 1, 2 … descriptors to spare until it works, and prints how each try came out.
import { closeSync, openSync } from "node:fs";
import { Runtime } from "holdfast";

const MOST_SPARE = 24;
const secrets = [{ name: "KEY", value: "value", hosts: ["a.test"] }];

const CALLS = {
  // First, while nothing that the process reads once has been read.
  status: async (runtime) => {
    const { status, problem } = await (await runtime.get("up")).info();
    if (status === "unknown") return Promise.reject({ name: "HoldfastError", message: problem });
    return status;
  },
  exec: async (runtime) => (await (await runtime.get("up")).run(["echo", "exec"])).stdout,
  run: async (runtime) => (await runtime.run(["echo", "run"], { secrets })).stdout,
  snapshot: async (runtime) => (await (await runtime.get("up")).snapshot("saved")).name,
  volume: async (runtime) => (await runtime.volumes.create("data")).name,
};

function takeAllBut(spare) {
  const taken = [];
  try {
    for (;;) taken.push(openSync("/dev/null"));
  } catch {
    for (const fd of taken.splice(0, spare)) closeSync(fd);
    return () => taken.forEach((fd) => void closeSync(fd));
  }
}

const runtime = await Runtime.open({ onWarning() {} });
const outcomes = {};
for (const [name, call] of Object.entries(CALLS)) {
  const outcome = { failures: [] };
  for (let spare = 0; spare <= MOST_SPARE && !outcome.result; spare++) {
    const giveBack = takeAllBut(spare);
    outcome.result = await call(runtime).catch(
      (error) => void outcome.failures.push(`${error.name}: ${error.message}`),
    );
    giveBack();
  }
  outcomes[name] = outcome;
}
await runtime.close();
console.log(JSON.stringify(outcomes));
