import { Duplex } from "node:stream";
import { HoldfastError } from "../api/errors.ts";
import type { Process } from "../api/types.ts";
import { abortable } from "../support/async.ts";
import { describeErrno } from "../support/failures.ts";

/** Turns a dial worker into a connection. Its first byte is 0, or the errno of the failed connect. */
export async function connectThrough(
  worker: Process,
  port: number,
  signal?: AbortSignal,
  where = "in the box",
): Promise<Duplex> {
  const chunks = worker.stdout[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
  try {
    const { value: first } = await abortable(chunks.next(), signal);
    if (first?.[0] !== 0) {
      const cause = first ? describeErrno(first[0] ?? 0).text : "the box ended the attempt";
      throw new HoldfastError(
        "unavailable",
        `Cannot connect to port ${port} ${where}: ${cause}. Check that a server is listening on its localhost.`,
      );
    }
    const connection = new Duplex({
      // The worker leaves when the server closes, so nothing can be sent after that.
      allowHalfOpen: false,
      read() {
        chunks.next().then(
          ({ value }) => this.push(value ?? null),
          (error: Error) => this.destroy(error),
        );
      },
      write: (bytes: Buffer, _encoding, done) => void worker.stdin.write(bytes, done),
      final(done) {
        worker.stdin.end();
        done();
      },
      destroy(error, done) {
        worker.detach();
        done(error);
      },
    });
    if (first.length > 1) connection.unshift(first.subarray(1));
    return connection;
  } catch (error) {
    worker.detach();
    throw error;
  }
}
