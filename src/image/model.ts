// An OCI image, as far as Holdfast needs to know it.

export interface Descriptor {
  mediaType: string;
  /** "sha256:" and 64 hex digits. */
  digest: string;
  size: number;
}

export interface ImageLayer extends Descriptor {
  /** The digest of its tar archive, uncompressed. */
  diffId: string;
  /** Stands for it and all the layers under it. Unlike OCI's, the first is not its diff id. */
  chainId: string;
}

/** What its configuration says of how to run it. */
export interface ImageDefaults {
  entrypoint: string[];
  cmd: string[];
  env: Record<string, string>;
  /** Both are empty if it does not say. */
  user: string;
  workingDir: string;
}

export interface Image {
  /** Its digest is the image's. */
  manifest: Descriptor;
  config: Descriptor;
  /** Bottom first. */
  layers: ImageLayer[];
  /** Such as "linux/amd64". */
  platform: string;
  /** In ISO 8601. */
  createdAt: string | null;
  defaults: ImageDefaults;
  /** A snapshot of a `system` box: its layers hold only changes to the machine's own software. */
  overSystem: boolean;
}

/** The configuration's label that makes an image `overSystem`, when its value is "system". */
export const BASE_LABEL = "dev.holdfast.base";

/** An overlay takes 500, and a box adds some of its own. */
export const MAX_LAYERS = 490;

export function hexOf(digest: string): string {
  return digest.slice(digest.indexOf(":") + 1);
}
