// SSH answers requests in the order that they came in, and says only yes or no.
import { HoldfastError } from "../api/errors.ts";

// Far more than a client sends ahead: one for each variable or forward.
const MAX_WAITING_REQUESTS = 4096;

/** What deals with each kind of request. It refuses by throwing. */
export type Handlers<Requests, Answer> = {
  [Name in keyof Requests]?: (data: Requests[Name]) => Answer | Promise<Answer>;
};

export class RequestQueue<Requests, Answer> {
  handlers: Handlers<Requests, Answer> = {};
  #last: Promise<void> = Promise.resolve();
  #waiting = 0;

  /** `reply` gets null for a refusal, and for a kind of request that has no handler. It must not throw. */
  add(name: string, data: unknown, reply: (outcome: { answer: Answer } | null) => void): void {
    if (++this.#waiting > MAX_WAITING_REQUESTS) {
      throw new HoldfastError("limit_exceeded", `The SSH client has over ${MAX_WAITING_REQUESTS} requests waiting.`);
    }
    const handle = async () => {
      const handler = Object.hasOwn(this.handlers, name) && this.handlers[name as keyof Requests];
      // ssh2 has parsed the data as its name demands.
      return handler ? { answer: await handler(data as Requests[keyof Requests]) } : null;
    };
    this.#last = this.#last
      .then(handle)
      .then(reply, () => reply(null))
      .finally(() => this.#waiting--);
  }
}
