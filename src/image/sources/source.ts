import type { Descriptor, Image } from "../model.ts";
import type { RegistryAccess } from "../registry/access.ts";
import type { Patience } from "../registry/retry.ts";
import type { BlobStore } from "../store/blobs.ts";

export interface SourceOptions {
  access: RegistryAccess;
  blobs: BlobStore;
  /** Aborts the opening, and every fetch. */
  signal?: AbortSignal | undefined;
  patience?: Partial<Patience>;
}

/** An image whose manifest and configuration are in the blob store, and whose layers can be put there. */
export interface ImageSource {
  image: Image;
  /** Of the index that the name stood for, if it stood for one. */
  indexDigest: string | null;
  /** Those that an archive itself gives the image, as canonical texts. */
  names: string[];
  /** Does nothing if the layer is there. `onBytes` is told how many of its bytes are, in all. */
  fetch(layer: Descriptor, onBytes?: (bytes: number) => void): Promise<void>;
  /** Ends the fetches that are under way. */
  close(): Promise<void>;
}
