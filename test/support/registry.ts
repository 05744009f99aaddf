// Images made by hand, and Debian's docker-registry on loopback to keep them in.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect } from "vitest";
import { tempFolder, writeFiles } from "./machine.ts";
import { start } from "./programs.ts";
import { digestOf, tarOf } from "./tar.ts";

export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;
export const OCI = "application/vnd.oci.image";

const COMPRESSORS = {
  none: (tar) => tar,
  gzip: (tar) => gzipSync(tar, { level: 1 }),
  zstd: (tar) => execFileSync("zstd", ["-q"], { input: tar, maxBuffer: 2 ** 30 }),
};

/** A descriptor, whose `bytes` stay out of JSON. Anything but a Buffer is written as JSON. */
export function blobOf(mediaType, content) {
  const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
  return Object.defineProperty({ mediaType, digest: digestOf(bytes), size: bytes.length }, "bytes", { value: bytes });
}

/** The entries of a layer with a shell, the usual commands, and the accounts root and nobody. */
export function busyboxLayer() {
  const program = execFileSync("sh", ["-c", "command -v busybox"], { encoding: "utf8" }).trim();
  const applets = execFileSync(program, ["--list"], { encoding: "utf8" }).trim().split("\n");
  return [
    ...["bin/", "etc/", "root/"],
    { path: "tmp/", mode: 0o1777 },
    { path: "bin/busybox", mode: 0o755, contents: fs.readFileSync(program) },
    ...applets.filter((name) => name !== "busybox").map((name) => ({ path: `bin/${name}`, target: "busybox" })),
    { path: "etc/passwd", contents: "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n" },
    { path: "etc/group", contents: "root:x:0:\nnogroup:x:65534:\n" },
  ];
}

/**
 * Each layer is a tar archive, or what `tarOf` takes. `config` has Cmd, Env and the like, and any other option goes
 * into the configuration beside it. Gives { digest, manifest, config, layers, tars, blobs, manifests }.
 */
export function buildImage({ layers = [busyboxLayer()], config = {}, compression = "gzip", ...more } = {}) {
  const tars = layers.map((layer) => (Buffer.isBuffer(layer) ? layer : tarOf(layer)));
  const type = `${OCI}.layer.v1.tar${compression === "none" ? "" : `+${compression}`}`;
  const packed = tars.map((tar) => blobOf(type, COMPRESSORS[compression](tar)));
  const rootfs = { type: "layers", diff_ids: tars.map(digestOf) };
  const settings = blobOf(`${OCI}.config.v1+json`, {
    architecture: ARCHITECTURE,
    os: "linux",
    config,
    rootfs,
    ...more,
  });
  const mediaType = `${OCI}.manifest.v1+json`;
  const manifest = blobOf(mediaType, { schemaVersion: 2, mediaType, config: settings, layers: packed });
  const parts = { blobs: [...packed, settings], manifests: [manifest] };
  return { digest: manifest.digest, manifest, config: settings, layers: packed, tars, ...parts };
}

/** Each entry is an image or an index, and what else its descriptor says, such as { platform }. */
export function buildIndex(entries) {
  const mediaType = `${OCI}.index.v1+json`;
  const listed = entries.map(([{ manifest }, more]) => ({ ...manifest, ...more }));
  const manifest = blobOf(mediaType, { schemaVersion: 2, mediaType, manifests: listed });
  const manifests = [...entries.flatMap(([image]) => image.manifests), manifest];
  return { digest: manifest.digest, manifest, manifests, blobs: entries.flatMap(([image]) => image.blobs) };
}

/** Writes images, given by their tags, as an OCI layout. Returns its folder. */
export function writeLayout(images, folder = tempFolder("layout")) {
  const named = (tag) => ({ annotations: { "org.opencontainers.image.ref.name": tag } });
  const index = buildIndex(Object.entries(images).map(([tag, image]) => [image, named(tag)]));
  const blobs = [...index.blobs, ...index.manifests.slice(0, -1)];
  return writeFiles(folder, {
    "oci-layout": '{"imageLayoutVersion":"1.0.0"}',
    "index.json": index.manifest.bytes,
    ...Object.fromEntries(blobs.map(({ digest, bytes }) => [`blobs/${digest.replace(":", "/")}`, bytes])),
  });
}

/**
 * It ends with the test. `tls` is { cert, key } in PEM, `users` maps names to passwords, and `auth` is that section
 * of its configuration. Gives { host, put, requests }.
 */
export async function startRegistry({ tls, users, auth, address = "127.0.0.1" } = {}) {
  const folder = tempFolder();
  const file = (name, content) => join(writeFiles(folder, { [name]: content }), name);
  const hashed = ([user, password]) =>
    execFileSync("htpasswd", ["-niBC4", user], { input: password }).toString().trim();
  const passwords = users && file("htpasswd", Object.entries(users).map(hashed).join("\n"));
  const settings = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(folder, "data") } },
    http: { addr: `${address}:0`, tls: tls && { certificate: file("cert", tls.cert), key: file("key", tls.key) } },
    auth: passwords ? { htpasswd: { realm: "test", path: passwords } } : auth,
  };
  const { stdout, stderr } = start(["docker-registry", "serve", file("config.yml", JSON.stringify(settings))]);
  await expect.poll(() => stderr.text).toMatch(/listening on [\d.]+:\d+/);
  const host = /listening on ([\d.:]+\d)/.exec(stderr.text)[1];
  return {
    host,
    /** Stores an image or an index as "REPOSITORY:TAG", and returns its whole name. */
    put(name, image) {
      store(join(folder, "data/docker/registry/v2"), name, image);
      return `${host}/${name}`;
    },
    /** Those that it has logged, such as "GET /v2/x/blobs/sha256:… 200". A line comes just after its answer. */
    requests: () =>
      [...stdout.text.matchAll(/"(\w+ \S+) HTTP\S+ (\d+)/g)].map(([, what, status]) => `${what} ${status}`),
  };
}

/** Straight into its storage, which takes no sign-in and no time. */
function store(root, name, { digest: top, blobs, manifests }) {
  const [repository, tag = "latest"] = name.split(":");
  const files = { [`repositories/${repository}/_manifests/tags/${tag}/current/link`]: top };
  for (const blob of [...blobs, ...manifests]) {
    const hex = blob.digest.slice("sha256:".length);
    files[`blobs/sha256/${hex.slice(0, 2)}/${hex}/data`] = blob.bytes;
    const links = manifests.includes(blob) ? "_manifests/revisions" : "_layers";
    files[`repositories/${repository}/${links}/sha256/${hex}/link`] = blob.digest;
  }
  writeFiles(root, files);
}
