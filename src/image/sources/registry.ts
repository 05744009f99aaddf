// An image in a registry, or in the first of its mirrors that has it.
import { HoldfastError } from "../../api/errors.ts";
import { Gathered } from "../../support/gathered.ts";
import { digestOf } from "../digest.ts";
import type { RegistryName } from "../reference.ts";
import { downloadBlob, downloadManifest } from "../registry/download.ts";
import { Repository, scopeOf } from "../registry/repository.ts";
import { Transport } from "../registry/transport.ts";
import type { Blob } from "../store/blobs.ts";
import { type Chosen, chooseImage, type Documents, type ReadDocument } from "./choose.ts";
import type { ImageSource, SourceOptions } from "./source.ts";

const NO_DOCUMENTS: Documents = {
  read: () => Promise.reject(new HoldfastError("not_found", "No document is kept.")),
  add: async () => {},
};

export async function openRegistry(name: RegistryName, options: SourceOptions): Promise<ImageSource> {
  const { access, blobs } = options;
  const transport = new Transport(access, options.signal, options.patience);
  const { signal } = transport;
  try {
    const scopes = [scopeOf(name, "pull")];
    const all = [...access.mirrors(name.registry), undefined].map(
      (url) => new Repository(transport, name, scopes, url),
    );
    const [chosen, remaining] = await fromFirst(all, signal, async (repository, at) => {
      return [await findImage(repository, name, blobs), all.slice(at)] as const;
    });
    return {
      ...chosen,
      names: [],
      fetch: (layer, onBytes) =>
        fromFirst(remaining, signal, (repository) =>
          blobs.receive(layer, (offset) => downloadBlob(repository, layer, offset), { signal, onBytes }),
        ),
      close: async () => transport.close(),
    };
  } catch (error) {
    transport.close();
    throw error;
  }
}

/** Reads its manifest and its configuration, and keeps nothing. */
export async function lookUp(name: RegistryName, options: Omit<SourceOptions, "blobs">): Promise<Chosen> {
  const transport = new Transport(options.access, options.signal, options.patience);
  const repository = new Repository(transport, name, [scopeOf(name, "pull")], undefined);
  return findImage(repository, name, NO_DOCUMENTS).finally(() => transport.close());
}

/** The last is the registry itself. Its failure is the one that counts, but a user of mirrors wants theirs too. */
async function fromFirst<T>(
  repositories: readonly Repository[],
  signal: AbortSignal,
  work: (repository: Repository, at: number) => Promise<T>,
): Promise<T> {
  const failures: HoldfastError[] = [];
  for (const [at, repository] of repositories.entries()) {
    try {
      return await work(repository, at);
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof HoldfastError)) throw error;
      failures.push(error);
    }
  }
  const last = failures.pop() as HoldfastError;
  const others = failures.filter(({ message }) => message !== last.message);
  if (others.length === 0) throw last;
  const lines = [last.message, ...others.map(({ message }) => `A mirror failed too: ${message}`)];
  throw new HoldfastError(last.code, lines.join("\n"), { cause: last });
}

async function findImage(repository: Repository, name: RegistryName, blobs: Documents): Promise<Chosen> {
  const version = name.digest ?? name.tag ?? "latest";
  const subject = `image ${name.repository}${name.digest ? "@" : ":"}${version}. Check its name and tag`;
  const bytes = await downloadManifest(repository, version, subject);
  const top = { mediaType: "", digest: digestOf(bytes), size: bytes.length, platform: null, annotations: {} };
  const read: ReadDocument = async (wanted, kind) => {
    if (wanted === top) return bytes;
    if (kind === "config") return downloadWhole(repository, wanted);
    return downloadManifest(repository, wanted.digest, `manifest ${wanted.digest}, which the image's index lists`);
  };
  return chooseImage([top], read, blobs);
}

async function downloadWhole(repository: Repository, blob: Blob): Promise<Buffer> {
  const gathered = new Gathered();
  for await (const chunk of downloadBlob(repository, blob, 0)) {
    gathered.add(chunk);
    if (gathered.length > blob.size) break;
  }
  return gathered.bytes;
}
