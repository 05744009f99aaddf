// A backup that is encrypted with age. `age -d` gives the plain one.
import { Readable } from "node:stream";
import { Decrypter, Encrypter } from "age-encryption";
import { HoldfastError } from "../../api/errors.ts";
import { Intake } from "../../image/tar/intake.ts";
import { errorMessage, invalid } from "../../support/failures.ts";
import type { Body } from "./entries.ts";
import { damaged } from "./frames.ts";

const AGE_MARK = "age-encryption.org/";

function webStreamOf(body: Body): ReadableStream<Uint8Array> {
  const strategy = { highWaterMark: 1 };
  return Readable.toWeb(Readable.from(body, strategy), { strategy }) as ReadableStream<Uint8Array>;
}

async function* chunksOf(stream: ReadableStream<Uint8Array>): AsyncGenerator<Buffer, void> {
  for await (const chunk of stream) yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
}

/** It refuses a bad recipient at once. With none, it changes nothing. */
export function encrypterFor(recipients: string[]): (body: Body) => Promise<Body> {
  const encrypter = new Encrypter();
  for (const recipient of recipients) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      // It is not shown, since it may be the secret half.
      throw invalid('A recipient is the public key that age-keygen prints, which starts with "age1".');
    }
  }
  return async (body) => (recipients.length > 0 ? chunksOf(await encrypter.encrypt(webStreamOf(body))) : body);
}

function decrypterFor(identities: string | undefined): Decrypter {
  if (identities === undefined) throw invalid("The backup is encrypted. Give its key with --identity FILE.");
  const [decrypter, keys] = [new Decrypter(), identities.match(/^AGE-SECRET-KEY-[\w-]+/gm) ?? [""]];
  try {
    for (const key of keys) decrypter.addIdentity(key);
  } catch {
    throw invalid("The identity's file has no key as age-keygen writes one, or a damaged one.");
  }
  return decrypter;
}

/** `identities` is the text of a file of age's keys. A plain backup passes as it is. */
export async function* decrypted(source: Body, identities: string | undefined): AsyncGenerator<Buffer, void> {
  const intake = new Intake(source);
  const start = await intake.take(AGE_MARK.length);
  async function* whole() {
    yield start;
    yield* intake.rest();
  }
  try {
    if (start.toString("latin1") !== AGE_MARK) return yield* whole();
    yield* chunksOf(await decrypterFor(identities).decrypt(webStreamOf(whole())));
  } catch (error) {
    if (error instanceof HoldfastError) throw error;
    if (!errorMessage(error).includes("no identity matched")) throw damaged("is damaged or cut short");
    throw new HoldfastError("permission_denied", "The backup was not encrypted to that identity. Give another.");
  } finally {
    await intake.close();
  }
}
