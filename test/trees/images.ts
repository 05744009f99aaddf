// Unpacks stacks of layers, by Holdfast and by umoci.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { isRoot, KEEPER, tempFolder } from "../support/machine.ts";
import { digestOf, tarOf } from "../support/tar.ts";
import { describeTree, HOST, open, SINGLE, unpackLayer } from "./support.ts";

/** `layer` is an archive, or its entries. Gives what `unpackLayer` takes. */
export function storeBlob(folder, layer, compress = (bytes) => bytes) {
  const tar = Buffer.isBuffer(layer) ? layer : tarOf(layer);
  const bytes = compress(tar);
  const digest = digestOf(bytes);
  const blob = join(folder, digest.slice("sha256:".length));
  fs.writeFileSync(blob, bytes);
  return { blob, layer: { digest, diffId: digestOf(tar), size: bytes.length } };
}

/** Takes them bottom first, and gives their folders top first. */
export async function unpackStack(ids, layers, { store = tempFolder(), lowers = [] } = {}) {
  const blobs = tempFolder();
  for (const layer of layers) {
    const destination = join(store, String(lowers.length));
    await unpackLayer({ keeper: KEEPER, ids, lowers, destination, ...storeBlob(blobs, layer) });
    lowers = [destination, ...lowers];
  }
  return lowers;
}

export async function describeSource(ids, source) {
  const tree = await open(ids, source);
  return describeTree(tree).finally(() => tree.close());
}

export async function describeStack(ids, layers) {
  return describeSource(ids, { lowers: await unpackStack(ids, layers) });
}

/** Null if umoci refuses them. For anyone but root, it gives every file to root. */
export async function describeByUmoci(layers) {
  const top = tempFolder();
  const blobs = join(top, "blobs/sha256");
  fs.mkdirSync(blobs, { recursive: true });
  const store = (kind, bytes) => {
    const { digest, size } = storeBlob(blobs, bytes).layer;
    return { mediaType: `application/vnd.oci.image.${kind}`, digest, size };
  };
  const storeJson = (kind, value) => store(`${kind}.v1+json`, Buffer.from(JSON.stringify(value)));
  const stored = layers.map((layer) => store("layer.v1.tar", layer));
  const rootfs = { type: "layers", diff_ids: stored.map(({ digest }) => digest) };
  const config = storeJson("config", { architecture: "amd64", os: "linux", rootfs });
  const manifest = storeJson("manifest", { schemaVersion: 2, config, layers: stored });
  const manifests = [{ ...manifest, annotations: { "org.opencontainers.image.ref.name": "x" } }];
  fs.writeFileSync(join(top, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
  fs.writeFileSync(join(top, "oci-layout"), '{"imageLayoutVersion":"1.0.0"}');
  try {
    const words = ["raw", "unpack", ...(isRoot ? [] : ["--rootless"]), "--image", `${top}:x`, join(top, "rootfs")];
    execFileSync("umoci", words, { stdio: "pipe" });
  } catch {
    return null;
  }
  return describeSource(isRoot ? HOST : SINGLE, { place: { folder: join(top, "rootfs") } });
}

// The tests' archives have no time as late as this.
const RECENT_NS = BigInt(Date.now() - 3_600_000) * 1_000_000n;

/**
 * Takes out what may differ from umoci's tree: owners, where one of the two cannot have them, and the times of folders
 * that umoci leaves at the time of unpacking.
 */
export function comparable(ids, tree, byUmoci) {
  const hasOwners = isRoot && ids.scheme !== "single";
  const entries = Object.entries(tree).map(([path, { uid, gid, mtimeNs, xattrs, ...rest }]) => {
    const isDated = rest.type !== "folder" || (byUmoci[path]?.mtimeNs < RECENT_NS && byUmoci[path].mtimeNs !== 0n);
    const tellsOwners = (name) => name === "user.rootlesscontainers" || (!hasOwners && name.includes("posix_acl"));
    const ownXattrs = Object.fromEntries(Object.entries(xattrs).filter(([name]) => !tellsOwners(name)));
    return [path, { ...rest, xattrs: ownXattrs, ...(hasOwners && { uid, gid }), ...(isDated && { mtimeNs }) }];
  });
  return Object.fromEntries(entries);
}
