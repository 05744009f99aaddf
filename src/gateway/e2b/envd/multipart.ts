// The files of a form, one after another, with little more of the body in memory than their reader has taken.
import { pipeline } from "node:stream/promises";
import { Busboy } from "@fastify/busboy";
import { HoldfastError } from "../../../api/errors.ts";
import { deferred } from "../../../support/async.ts";
import { errorMessage, invalid } from "../../../support/failures.ts";

const FIELD = "file";

/** `name` is the part's filename, which is a whole path, or empty. It has to read `content` to its end. */
export type TakeFile = (name: string, content: AsyncIterable<Buffer>) => Promise<void>;

/** A browser's way to write the three characters that cannot stand in a filename. */
function unescaped(filename: string): string {
  return filename.replace(/%(22|0A|0D)/g, decodeURIComponent);
}

export async function takeFiles(body: AsyncIterable<Buffer>, type: string, take: TakeFile): Promise<void> {
  const failed = deferred<never>();
  const refuse = (error: unknown) =>
    failed.reject(error instanceof HoldfastError ? error : invalid(`The form cannot be read: ${errorMessage(error)}.`));
  let [allButLast, all] = [Promise.resolve(), Promise.resolve()];

  // The parser waits only for a large part's reader, and would hold any number of small ones.
  async function* paced(): AsyncGenerator<Buffer> {
    for await (const chunk of body) yield await allButLast.then(() => chunk);
  }
  const parse = async () => {
    const parser = new Busboy({ headers: { "content-type": type }, preservePath: true, isPartAFile: () => true });
    parser.on("file", (field, content, filename = "") => {
      content.on("error", refuse);
      if (field !== FIELD) return void content.resume();
      [allButLast, all] = [all, all.then(() => take(unescaped(filename), content))];
      all.catch((error) => {
        failed.reject(error);
        parser.destroy();
      });
    });
    await pipeline(paced, parser);
  };
  await Promise.race([failed.promise, parse().then(() => all, refuse)]);
}
