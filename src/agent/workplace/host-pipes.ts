// Real pipes for commands' output. Node gives its children sockets, on which `echo > /dev/stderr` fails.
import { execFile } from "node:child_process";
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { promisify } from "node:util";
import { randomId } from "../../support/text.ts";

export interface Pipe {
  reader: Socket;
  /** For the caller to close, once the child has it. */
  writer: number;
}

/** A FIFO takes a process to make, so each is used again once its last writer has gone. */
export class Pipes {
  readonly #folder: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #free: string[] = [];

  constructor(folder: string, env: NodeJS.ProcessEnv) {
    this.#folder = folder;
    this.#env = env;
  }

  /** Undefined where no FIFO can be had. */
  async open(): Promise<Pipe | undefined> {
    try {
      const path = this.#free.pop() ?? (await this.#make());
      const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
      const writer = openSync(path, constants.O_WRONLY);
      return { reader: new Socket({ fd, writable: false }).on("close", () => this.#free.push(path)), writer };
    } catch {
      return undefined;
    }
  }

  async #make(): Promise<string> {
    const path = `${this.#folder}/pipe-${randomId()}`;
    await promisify(execFile)("mkfifo", ["-m", "600", path], { env: this.#env });
    return path;
  }
}
