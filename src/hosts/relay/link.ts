// One connection to a host's relay, from the launch of ssh to the end of its heartbeat.
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Duplex, type Readable } from "node:stream";
import { HoldfastError } from "../../api/errors.ts";
import { KeeperConnection } from "../../keeper/connection.ts";
import { failureIn } from "../../keeper/program.ts";
import { Request } from "../../keeper/protocol.ts";
import { HEADER_BYTES, Reader } from "../../keeper/wire.ts";
import { abortable, ignore, within } from "../../support/async.ts";
import { describeErrno } from "../../support/failures.ts";
import { printable, quoted } from "../../support/text.ts";
import { type Access, Rebuff } from "../access.ts";
import { end, start } from "../ssh/programs.ts";
import { relayBinary, relayRelease } from "./binary.ts";
import { bootstrapScript, type RelayAddress } from "./script.ts";

// A dead link is given up after 8 to 10 s. Beats are counted, and not seconds, so a stall of this process kills none.
const BEAT_MS = 2000;
const MAX_SILENT_BEATS = 4;
// For the login, and again for the upload.
const STEP_PATIENCE_MS = 45_000;
const LAST_WORDS_PATIENCE_MS = 1000;
// Of a login's banner, and of its environment.
const MAX_PREAMBLE_BYTES = 1024 * 1024;
const MAX_SAID_CHARACTERS = 16 * 1024;
const MAX_QUOTED_CHARACTERS = 300;

export interface Link {
  connection: KeeperConnection;
  /** The login's. */
  env: Record<string, string>;
  platform: string;
  folder: string;
  /** Resolves, to why, when it is over. */
  lost: Promise<string>;
}

class Ended extends Error {}

/** Reads what comes before the keeper's protocol. */
class Preamble {
  readonly #chunks: AsyncIterator<Buffer, undefined>;
  #bytes = Buffer.alloc(0);

  constructor(stream: Readable) {
    this.#chunks = stream.iterator({ destroyOnReturn: false });
  }

  async #more(): Promise<void> {
    const next = await within(STEP_PATIENCE_MS, this.#chunks.next());
    if (!next) throw new HoldfastError("unavailable", "The login did not come to a shell. Check that ssh alone works.");
    if (next.done) throw new Ended();
    this.#bytes = Buffer.concat([this.#bytes, next.value]);
    if (this.#bytes.length > MAX_PREAMBLE_BYTES)
      throw new Rebuff("disconnected", "Its login prints over 1 MiB. Have its start-up files print less.");
  }

  /** What follows the marker, on the next line that has it. */
  async line(marker: string): Promise<string> {
    for (;;) {
      const start = this.#bytes.indexOf(`\n${marker} `);
      const stop = start < 0 ? -1 : this.#bytes.indexOf("\n", start + 1);
      if (stop >= 0) return (await this.take(stop + 1)).toString("utf8", start + marker.length + 2, stop);
      await this.#more();
    }
  }

  async take(count: number): Promise<Buffer> {
    while (this.#bytes.length < count) await this.#more();
    const taken = this.#bytes.subarray(0, count);
    this.#bytes = this.#bytes.subarray(count);
    return taken;
  }

  /** The relay says nothing until it is spoken to, so no byte is left over. */
  async release(): Promise<void> {
    await this.#chunks.return?.();
  }
}

function failureOfScript(what: string | undefined, folder: string): Rebuff {
  return new Rebuff(
    "disconnected",
    what === "upload"
      ? `The relay could not be written to ${quoted(folder)} there. Free some space, and check that it has \`head\`.`
      : `The relay needs ${quoted(folder)} there to be a folder of that user's own, where programs may run.`,
  );
}

async function handshake(
  { stdin, stdout }: ChildProcessWithoutNullStreams,
  address: RelayAddress,
): Promise<Omit<Link, "connection" | "lost">> {
  const [marker, preamble] = [randomUUID(), new Preamble(stdout)];
  stdin.write(bootstrapScript(marker, address, relayRelease()));
  let line = await preamble.line(marker);
  if (line.startsWith("need ")) {
    const binary = await relayBinary(line.slice("need ".length));
    stdin.write(Buffer.concat([Buffer.from(`${binary.length}\n`), binary]));
    line = await preamble.line(marker);
  }
  const [, platform, folder] = /^ready (\w{1,32} \w{1,32}) (\/[^\0]{0,4095})$/.exec(line) ?? [];
  if (!platform || !folder) {
    const [, what, where = ""] = /^failed (\w+) (.*)/.exec(line) ?? [];
    throw failureOfScript(what, where);
  }
  const greeting = new Reader([await preamble.take((await preamble.take(HEADER_BYTES)).readUInt32LE())]);
  const env = Object.fromEntries(
    greeting.list(() => greeting.text().split(/=(.*)/s, 2)).filter((pair) => pair.length > 1),
  );
  await preamble.release();
  return { env, platform, folder };
}

/** The last line on stderr: ssh's own, or the bridge's. */
function lastWords(said: string): string {
  const line =
    said
      .trim()
      .split(/[\r\n]+/)
      .at(-1) ?? "";
  if (!/^failed \d+ /.test(line)) return printable(line.slice(0, MAX_QUOTED_CHARACTERS)).replace(/\.$/, "");
  const { step, errno } = failureIn(line);
  return `Its bridge could not ${printable(step.slice(0, MAX_QUOTED_CHARACTERS))}: ${describeErrno(errno).text}`;
}

function overStdio(child: ChildProcessWithoutNullStreams): Duplex {
  const { stdin, stdout } = child;
  const stream = new Duplex({
    read: () => void stdout.resume(),
    write: (bytes: Buffer, _encoding, done) => void stdin.write(bytes, done),
    destroy(error, done) {
      end(child);
      stdout.destroy();
      done(error);
    },
  });
  stdout.on("data", (bytes: Buffer) => stream.push(bytes) || stdout.pause());
  stdout.on("error", ignore).on("close", () => stream.destroy());
  if (stdout.destroyed) stream.destroy();
  return stream;
}

/** Resolves, once the connection has closed, to whether that was for its silence. */
async function keepBeating(connection: KeeperConnection, heard: Readable): Promise<boolean> {
  let silentBeats = 0;
  heard.on("data", () => {
    silentBeats = 0;
  });
  const timer = setInterval(() => {
    if (++silentBeats > MAX_SILENT_BEATS) connection.close();
    else connection.send(0, Request.status);
  }, BEAT_MS);
  await connection.closed;
  clearInterval(timer);
  return silentBeats > MAX_SILENT_BEATS;
}

/** The signal ends the link too, once there is one. */
export async function openLink(
  access: Access,
  purpose: "terminals" | "bulk",
  address: RelayAddress,
  signal: AbortSignal,
): Promise<Link> {
  const child = await start(await access.launch(purpose));
  const hangUp = () => end(child);
  const closed = once(child.stderr, "close").catch(ignore);
  signal.addEventListener("abort", hangUp);
  child.once("exit", () => signal.removeEventListener("abort", hangUp));
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    if (access.forbids(said)) return;
    said += text;
    if (access.forbids(said)) hangUp();
    else said = said.slice(-MAX_SAID_CHARACTERS);
  });
  const allSaid = () => within(LAST_WORDS_PATIENCE_MS, closed).then(() => said);
  try {
    const login = await abortable(handshake(child, address), signal);
    if (access.forbids(said)) throw new Ended();
    const connection = new KeeperConnection(overStdio(child));
    const lost = keepBeating(connection, child.stdout).then(async (wasSilent) =>
      wasSilent ? "It has stopped answering." : `${lastWords(await allSaid()) || "The connection was closed"}.`,
    );
    return { ...login, connection, lost };
  } catch (error) {
    if (error instanceof Ended) await allSaid();
    hangUp();
    child.stdout.destroy();
    if (!(error instanceof Ended)) throw error;
    const words = lastWords(said) || "The login ended before it ran anything. Check that the user has a shell";
    throw (await access.explain(said)) ?? new HoldfastError("unavailable", `${words}.`);
  }
}
