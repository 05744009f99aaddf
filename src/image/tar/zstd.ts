// Node 20 has no zstd, so this is the reference decoder, as WebAssembly from zstddec. That package's own loop cannot
// wait for input and never ends on damaged data, so the decoder is driven from here.
import { setImmediate as nextTurn } from "node:timers/promises";
import { HoldfastError } from "../../api/errors.ts";
import { damaged } from "./format.ts";

interface Decoder {
  memory: { buffer: ArrayBuffer };
  malloc(bytes: number): number;
  ZSTD_createDCtx(): number;
  /** Negative for an error, and 0 at the end of a frame. */
  ZSTD_decompressStream(context: number, output: number, input: number): number;
}

declare const WebAssembly: { Instance: new (module: unknown, imports: object) => { exports: Decoder } };

const BUFFER_BYTES = 128 * 1024;
// One chunk can inflate to gigabytes, and a reader that skips those would never let an abort in.
const BUFFERS_IN_A_TURN = 64;
/** The decoder's window stops at 128 MiB, which is what bounds its memory. */
const WINDOW_TOO_LARGE = -16;

let compiled: Promise<unknown> | undefined;

async function compile(): Promise<unknown> {
  const { ZSTDDecoder } = await import("zstddec/stream");
  const loader = new ZSTDDecoder();
  return new Promise((resolve, reject) => {
    loader._init = ({ module }: { module: unknown }) => resolve(module);
    loader.init().catch(reject);
  });
}

export async function* unzstd(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  compiled ??= compile();
  // Each stream has an instance of its own, whose memory goes with it however it ends.
  const decoder = new WebAssembly.Instance(await compiled, { env: { emscripten_notify_memory_growth() {} } }).exports;
  const context = decoder.ZSTD_createDCtx();
  // Each is a ZSTD_inBuffer or ZSTD_outBuffer (address, size, position), with its bytes after it.
  const [input, output] = [decoder.malloc(12 + BUFFER_BYTES), decoder.malloc(12 + BUFFER_BYTES)];
  const fieldsOf = (buffer: number) => new Uint32Array(decoder.memory.buffer, buffer, 3);
  const bytesOf = (buffer: number) => new Uint8Array(decoder.memory.buffer, buffer + 12, BUFFER_BYTES);

  let [status, buffers] = [0, 0];
  for await (const chunk of source) {
    for (let at = 0; at < chunk.length; at += BUFFER_BYTES) {
      const piece = chunk.subarray(at, at + BUFFER_BYTES);
      bytesOf(input).set(piece);
      fieldsOf(input).set([input + 12, piece.length, 0]);
      // The decoder leaves a frame's last byte unread until all its output is taken.
      while (fieldsOf(input)[2] !== piece.length) {
        fieldsOf(output).set([output + 12, BUFFER_BYTES, 0]);
        status = decoder.ZSTD_decompressStream(context, output, input);
        if (status === WINDOW_TOO_LARGE) {
          const problem = "The archive's zstd compression needs over 128 MiB of memory to undo.";
          throw new HoldfastError("limit_exceeded", `${problem} Compress it with --long=27 or less.`);
        }
        if (status < 0) throw damaged(`is damaged (zstd's error ${-status})`);
        yield Buffer.from(bytesOf(output).subarray(0, fieldsOf(output)[2]));
        if (++buffers % BUFFERS_IN_A_TURN === 0) await nextTurn();
      }
    }
  }
  if (status !== 0) throw damaged("is cut short");
}
