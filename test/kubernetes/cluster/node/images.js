// The node's images. All but Holdfast's own are pulled, from a registry without TLS at one of the node's addresses.
import * as fs from "node:fs";
import { join } from "node:path";
import { NODE_ADDRESS, PUBLIC_ADDRESS } from "../addresses.js";
import { attempt, outputOf } from "../programs.js";
import { Obstacle } from "./obstacle.js";
import { makeOwnImage, OWN_IMAGE } from "./own-image.js";
import { contentsOf } from "./references.js";

const REFERENCE = /^([\w.-]+(:\d+)?\/)?[a-z0-9]+([._/-]+[a-z0-9]+)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?$/;
const OWN_HOSTS = ["127.0.0.1", "localhost", NODE_ADDRESS, PUBLIC_ADDRESS];

/** Gives { id, config, root }, where `config` has Cmd, Env and the like. */
async function unpack(folder) {
  const readJson = (path) => JSON.parse(fs.readFileSync(join(folder, "layout", path), "utf8"));
  const readBlob = ({ digest }) => readJson(`blobs/${digest.replace(":", "/")}`);
  const [manifest] = readJson("index.json").manifests;
  await outputOf(["umoci", "raw", "unpack", "--image", "layout:image", "root"], { cwd: folder });
  return { id: manifest.digest, config: readBlob(readBlob(manifest).config).config ?? {}, root: join(folder, "root") };
}

export class Images {
  #api;
  #folder;
  #own;
  #pulled = new Map();

  constructor(api, folder) {
    this.#api = api;
    this.#folder = folder;
    this.#own = makeOwnImage(join(folder, "own-image"));
  }

  async provide(pod, { image: name, imagePullPolicy }) {
    if (name === OWN_IMAGE) return this.#own;
    if (!REFERENCE.test(name))
      throw new Obstacle("InvalidImageName", `Failed to apply default image tag "${name}": invalid reference format`);
    if (imagePullPolicy !== "Always" && this.#pulled.has(name)) return this.#pulled.get(name);
    if (imagePullPolicy === "Never")
      throw new Obstacle("ErrImageNeverPull", `Container image "${name}" is not present with pull policy of Never`);
    this.#pulled.set(name, await this.#pull(pod, name));
    return this.#pulled.get(name);
  }

  async #pull(pod, name) {
    const failure = (why) => new Obstacle("ErrImagePull", `failed to pull and unpack image "${name}": ${why}`);
    if (!OWN_HOSTS.includes(name.split(/[:/]/)[0])) throw failure("no such host");
    const cwd = fs.mkdtempSync(join(this.#folder, "image-"));
    fs.writeFileSync(join(cwd, "auth.json"), JSON.stringify({ auths: await this.#credentialsOf(pod) }));
    // skopeo takes a tag or a digest, but not both.
    const source = `docker://${name.replace(/:[\w.-]+@/, "@")}`;
    const options = ["--quiet", "--insecure-policy", "--src-tls-verify=false", "--src-authfile=auth.json"];
    const { status, stderr } = await attempt(["skopeo", "copy", ...options, source, "oci:layout:image"], { cwd });
    if (status !== 0) throw failure(/msg="(.*)"/.exec(stderr)?.[1] ?? stderr.trim());
    return unpack(cwd).catch((error) => Promise.reject(failure(error.message)));
  }

  async #credentialsOf(pod) {
    const credentials = {};
    for (const { name } of pod.spec.imagePullSecrets ?? []) {
      const file = (await contentsOf(this.#api, pod, "secret", name))?.[".dockerconfigjson"];
      for (const [host, { auth, username, password }] of Object.entries(JSON.parse(file ?? "{}").auths ?? {}))
        credentials[host] = { auth: auth ?? btoa(`${username}:${password}`) };
    }
    return credentials;
  }
}
