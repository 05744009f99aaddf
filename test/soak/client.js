// One runtime, in a process that can be killed. It only does what the oracle asks, and remembers nothing for it.
import { connect, Runtime } from "holdfast";

// Until a gateway has answered once, `connect` takes its absence for a wrong URL, and one may have just been killed.
const opening = () => (process.env.HOLDFAST_URL ? connect().catch(() => connect()) : Runtime.open());
const runtime = await opening();
/** By the name of a life: its box, and the process that it reads. */
const held = new Map();

async function hold(name, finding) {
  const box = await finding;
  if (box) held.set(name, { box });
  return box?.id;
}

const ACTIONS = {
  create: (name, options) => hold(name, runtime.create({ ...options, name })),
  get: (name) => hold(name, runtime.get(name)),
  forget: (name) => held.delete(name),
  runtime: (_, method, ...args) => runtime[method](...args),
  volumes: (_, method, ...args) => runtime.volumes[method](...args),
  box: (name, method, ...args) => held.get(name).box[method](...args),
  files: (name, method, ...args) => held.get(name).box.files[method](...args),
  async watch(name, method, ...args) {
    const entry = held.get(name);
    const output = await entry.box[method](...args);
    Object.assign(entry, { output, chunks: output.stdout[Symbol.asyncIterator](), missed: 0 });
    output.on("gap", ({ stream, bytes }) => {
      if (stream === "stdout") entry.missed += bytes;
    });
    return output.id;
  },
  /** `missed` came before `bytes`, of which there are none at the end. */
  async read(name) {
    const entry = held.get(name);
    const { value: bytes } = await entry.chunks.next();
    const { missed } = entry;
    entry.missed = 0;
    return { missed, bytes };
  },
  exit: (name) => held.get(name).output.wait(),
};

process.on("message", async ({ id, action, args }) => {
  try {
    process.send({ id, result: await ACTIONS[action](...args) });
  } catch ({ name, code, message, stack }) {
    process.send({ id, failure: name === "HoldfastError" ? { code, message } : { code: "crash", message: stack } });
  }
});
process.send("ready");
