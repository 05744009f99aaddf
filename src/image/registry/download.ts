// Manifests and blobs, out of one repository.
import { HoldfastError } from "../../api/errors.ts";
import { digestOf } from "../digest.ts";
import { documentTooLarge, INDEX_TYPES, MANIFEST_TYPES, parseManifest } from "../manifest.ts";
import { isDigest } from "../reference.ts";
import { type Blob, MAX_DOCUMENT_BYTES } from "../store/blobs.ts";
import type { Repository } from "./repository.ts";
import { Setback } from "./retry.ts";
import type { Reply } from "./transport.ts";

const PARTIAL = 206;
const RANGE_REFUSED = 416;

/** `version` is a tag or a digest. What comes has the digest that was asked for, or that the registry claims. */
export function downloadManifest(repository: Repository, version: string, subject: string): Promise<Buffer> {
  const headers = { Accept: [...MANIFEST_TYPES, ...INDEX_TYPES].join(", ") };
  const call = {
    method: "GET",
    to: `manifests/${version}`,
    headers,
    expect: [200],
    action: "give a manifest",
  } as const;
  return repository.backoff().retrying(async () => {
    const reply = await repository.call({ ...call, subject });
    const bytes = await reply.bytes(MAX_DOCUMENT_BYTES);
    if (!bytes) throw documentTooLarge("a manifest");
    if (/^\s*</.test(bytes.toString("latin1", 0, 64))) {
      const advice = "Check the registry's name, and whether this network wants a sign-in";
      throw new HoldfastError("protocol", `${reply.url.host} sent a web page for a manifest. ${advice}.`);
    }
    const promised = [version, reply.header("docker-content-digest")].find(isDigest);
    if (promised === undefined || promised === digestOf(bytes)) return bytes;
    // Schema 1's digest leaves its signatures out, and that format is the thing to tell of.
    if (bytes.includes('"signatures"')) parseManifest(bytes);
    throw new HoldfastError(
      "corrupt",
      `The manifest that ${repository.server} sent is not ${promised}. It is damaged there, or was changed on the way.`,
    );
  });
}

/** The bytes from `offset` on, over as many connections as that takes. The caller checks them. */
export async function* downloadBlob(repository: Repository, blob: Blob, offset: number): AsyncGenerator<Buffer> {
  const backoff = repository.backoff();
  let takesRanges = true;
  for (;;) {
    try {
      const isRanged: boolean = takesRanges && offset > 0;
      const reply = await repository.call({
        method: "GET",
        to: `blobs/${blob.digest}`,
        headers: isRanged ? { Range: `bytes=${offset}-` } : {},
        expect: isRanged ? [200, PARTIAL, RANGE_REFUSED] : [200],
        action: "give a blob",
        subject: `blob ${blob.digest}, which the image needs. Push the image there again`,
      });
      let position = startOf(reply);
      if (position === null || position > offset) {
        await reply.remark();
        takesRanges = false;
        continue;
      }
      for await (const chunk of reply.chunks()) {
        // A server that ignores Range starts again from the top.
        const fresh = chunk.subarray(offset - position);
        position += chunk.length;
        if (fresh.length === 0) continue;
        offset = position;
        backoff.madeProgress();
        yield fresh;
      }
      if (offset >= blob.size || isWhole(reply)) return;
      throw new Setback(`${reply.url.host} sent only a part of ${blob.digest}. Try again.`);
    } catch (error) {
      if (offset >= blob.size && error instanceof Setback) return;
      await backoff.after(error);
    }
  }
}

/** Where in the blob a reply's body starts. */
function startOf({ status, header }: Reply): number | null {
  if (status === 200) return 0;
  const start = /^bytes (\d+)-/i.exec(header("content-range") ?? "")?.[1];
  return status === PARTIAL && start ? Number(start) : null;
}

/** A body with no stated length ends just as a cut connection does. */
function isWhole({ status, header }: Reply): boolean {
  return status === 200 && header("content-length") !== undefined;
}
