// The oracle's end of the runtimes in client.js. The first is never killed.
import { join } from "node:path";
import { Program } from "./program.js";
import { Broken } from "./report.js";

// Beyond the minute for which Holdfast itself waits for anything.
const HANG_MS = 150_000;

/** One process's life. Once that is over, its calls fail with the code "killed". */
class Client {
  #program;
  #waiting = new Map();
  #calls = 0;
  isKilled = false;

  constructor(program) {
    this.#program = program;
    const hear = ({ id, ...answer }) => this.#waiting.get(id)?.(answer);
    program.on("message", hear).once("gone", () => {
      program.off("message", hear);
      this.isKilled = true;
      for (const settle of this.#waiting.values()) settle({ failure: { code: "killed" } });
    });
  }

  async call(action, ...args) {
    const [id, step] = [this.#calls++, typeof args[1] === "string" ? `${action} ${args[1]}` : action];
    const answer = new Promise((resolve) => {
      if (this.isKilled) return resolve({ failure: { code: "killed" } });
      this.#waiting.set(id, resolve);
      this.#program.send({ id, action, args });
    });
    const timer = setTimeout(() => this.#waiting.get(id)({ hangs: true }), HANG_MS);
    const { result, failure, hangs } = await answer;
    clearTimeout(timer);
    this.#waiting.delete(id);
    if (hangs) throw new Broken("no call hangs", step);
    if (failure)
      throw Object.assign(new Error(`${step}: ${failure.code}: ${failure.message}`), { code: failure.code, step });
    return result;
  }
}

export class Clients {
  #current = [];

  async start(report, count, env) {
    const words = [join(import.meta.dirname, "client.js")];
    const make = (_, index) => new Program(report, { name: `runtime ${index}`, words, env, isSpared: index === 0 });
    this.programs = Array.from({ length: count }, make);
    await Promise.all(this.programs.map((_, index) => this.#start(index)));
    return this;
  }

  async #start(index) {
    this.#current[index] = new Client(await this.programs[index].start());
  }

  get spared() {
    return this.#current[0];
  }

  pick(random) {
    return random.pick(this.#current.filter((client) => !client.isKilled));
  }

  async killOne(random) {
    const index = 1 + random.below(this.programs.length - 1);
    this.#current[index].isKilled = true;
    await this.programs[index].kill();
    await this.#start(index);
    return true;
  }
}
