// Files' contents, in and out, as streams of any length.
import type { IncomingMessage } from "node:http";
import { posix } from "node:path";
import { pipeline as connect } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { begun, ignore } from "../../../support/async.ts";
import { errorCode, invalid } from "../../../support/failures.ts";
import { textOf } from "../../../support/json.ts";
import { quoted } from "../../../support/text.ts";
import { INERT_HEADERS, sendJson } from "../../rest/answers.ts";
import { bodyOf } from "../../rest/requests.ts";
import type { Exchange } from "../face.ts";
import { filesAt } from "./files.ts";
import { type TakeFile, takeFiles } from "./multipart.ts";
import { UserFiles } from "./user-files.ts";
import type { Visit } from "./visit.ts";

const METADATA_HEADER = "x-metadata-";
const MAX_METADATA_BYTES = 4096;
// Linux's limit on an attribute's name, less what E2B puts before it.
const MAX_KEY_BYTES = 246;
const MAX_FILES = 100_000;

function metadataIn({ headers }: IncomingMessage): Record<string, string> {
  const given = Object.entries(headers).filter(([name]) => name.startsWith(METADATA_HEADER));
  const pairs = given.map(([name, value]) => [name.slice(METADATA_HEADER.length), textOf(value)] as const);
  const isSound = pairs.every(([key, value]) => key && key.length <= MAX_KEY_BYTES && /^[ -~]*$/.test(value));
  if (isSound && pairs.flat().join("").length <= MAX_METADATA_BYTES) return Object.fromEntries(pairs);
  throw invalid(
    `A file's metadata is printable ASCII: ${MAX_METADATA_BYTES} bytes at most, and ${MAX_KEY_BYTES} in a key.`,
  );
}

async function* contentOf(request: IncomingMessage): AsyncGenerator<Buffer> {
  const encoding = textOf(request.headers["content-encoding"]).toLowerCase();
  if (encoding === "" || encoding === "identity") return yield* bodyOf(request);
  if (encoding !== "gzip") throw invalid("An upload is either plain, or has the Content-Encoding gzip.");
  try {
    yield* connect(bodyOf(request), createGunzip({ chunkSize: 128 * 1024 }), ignore);
  } catch (error) {
    throw errorCode(error)?.startsWith("Z_")
      ? invalid("The upload is not whole, or is not gzip. Send it again.")
      : error;
  }
}

export async function upload(visit: Visit, { request, response, target }: Exchange): Promise<void> {
  const [metadata, type] = [metadataIn(request), textOf(request.headers["content-type"])];
  const files = new UserFiles(visit.openFiles(), visit.user);
  const written: object[] = [];
  const take: TakeFile = async (filename, content) => {
    const name = target.searchParams.get("path") || filename;
    if (!name) throw invalid("A file needs a path. Put it in the URL, or give it as a part's filename.");
    if (written.length === MAX_FILES) throw invalid(`An upload has at most ${MAX_FILES} files. Send the rest apart.`);
    const path = visit.resolve(name);
    await visit.audit({ path });
    // Read ahead, so that a body that cannot be read at all leaves the file as it was.
    await files.write(path, await begun(content), metadata);
    written.push({ name: posix.basename(path), path, type: "file", metadata });
  };
  await (/^multipart\/form-data/i.test(type)
    ? takeFiles(contentOf(request), type, take)
    : take("", contentOf(request)));
  if (written.length === 0) throw invalid('The form has no file. Send each as a part named "file".');
  sendJson(response, 200, written);
}

export async function download(visit: Visit, { response, target }: Exchange): Promise<void> {
  const [files, path] = await filesAt(visit, target.searchParams.get("path") ?? "");
  if ((await files.session.stat({ path })).type === "directory") throw invalid(`${quoted(path)} is a folder.`);
  const chunks = files.session.read({ path });
  // Its size may be wrong, as in /proc. The SDK has to be told only of one that is empty.
  const first = await chunks.next();
  const name = encodeURIComponent(posix.basename(path).toWellFormed()).replace(/['()*]/g, escaped);
  response.writeHead(200, {
    ...INERT_HEADERS,
    "content-type": "application/octet-stream",
    "content-disposition": `attachment; filename*=UTF-8''${name}`,
    ...(first.done && { "content-length": 0 }),
  });
  if (!first.done) response.write(first.value);
  await pipeline(chunks, response).catch(ignore);
}

function escaped(character: string): string {
  return `%${character.charCodeAt(0).toString(16)}`;
}
