// A cluster's nodes pull images. The keeper takes the place of an image's command, so the gateway has to read what that
// was, and whom it runs as, from the registry.
import { posix } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import type { Images } from "../../../api/images.ts";
import type { ImageDefaults } from "../../../image/model.ts";
import { parseImageName, type RegistryName } from "../../../image/reference.ts";
import type { RegistryAccess } from "../../../image/registry/access.ts";
import type { Chosen } from "../../../image/sources/choose.ts";
import { lookUp } from "../../../image/sources/registry.ts";
import { digestPrefixIn } from "../../../image/store/find.ts";
import { abortable, SharedCalls } from "../../../support/async.ts";
import { errorMessage, invalid } from "../../../support/failures.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { quoted } from "../../../support/text.ts";
import { SYSTEM } from "../../images/names.ts";
import type { Root } from "../../resolve.ts";
import type { BoxSpec, CreateRequest } from "../../spec.ts";
import type { ClusterSettings } from "./settings.ts";

// Registries count how often they are asked, and Docker Hub refuses after a hundred times.
const ANSWER_LIFE_MS = 5 * 60_000;
const MAX_ANSWERS = 256;
const PATIENCE = { tries: 2, stallMs: 10_000 };
const UNREAD: ImageDefaults = { entrypoint: [], cmd: [], env: {}, user: "", workingDir: "" };
const NOBODY = 65534;

/** What the Pod is to pull. */
export function referenceOf({ image }: BoxSpec, { systemImage }: ClusterSettings): string {
  if (!image || image.name === SYSTEM) return systemImage;
  const { registry, repository, text } = registryName(image.name);
  return image.digest ? `${registry}/${repository}@${image.digest}` : text;
}

function registryName(text: string): RegistryName {
  const name = digestPrefixIn(text) ? null : parseImageName(text);
  if (name?.kind === "registry") return name;
  throw invalid(`A cluster takes an image by its name in a registry, and ${quoted(text)} is not that. Push it to one.`);
}

/** Without a star it is by whole parts, so that "ghcr.io/acme" does not lend "ghcr.io/acme-rival/app". */
function beginsWith({ text }: RegistryName, start: string): boolean {
  if (start.endsWith("*")) return text.startsWith(start.slice(0, -1));
  return text.startsWith(start) && (/[/:@]$/.test(start) || /^([/:@]|$)/.test(text.slice(start.length)));
}

function rootOf(request: CreateRequest, name: string, digest: string, defaults: ImageDefaults): Root {
  const { entrypoint, cmd } = request.entrypoint ? UNREAD : defaults;
  const wanted = request.user ?? defaults.user;
  const user: BoxSpec["user"] = /^((root|0)(:(root|0))?)?$/.test(wanted)
    ? { name: "root", uid: 0, gid: 0, home: "/root" }
    : { name: wanted.split(":")[0] ?? "", uid: NOBODY, gid: NOBODY, home: "/", toFind: wanted };
  const usualCwd = name !== SYSTEM ? defaults.workingDir : user.uid === 0 ? user.home : "/tmp";
  const image = { name, digest, entrypoint, cmd, env: defaults.env };
  return { system: null, image, user, cwd: request.cwd ?? posix.resolve("/", usualCwd), hosted: true };
}

export interface Registries {
  /** With nothing of the operator's. */
  member: RegistryAccess;
  operator: RegistryAccess;
}

/** One org's. */
export class ImageFinder {
  readonly #settings: ClusterSettings;
  readonly #registries: Registries;
  readonly #asking = new SharedCalls<Chosen>();
  readonly #answers = new RecentMap<string, { chosen: Chosen; at: number }>(MAX_ANSWERS);

  constructor(settings: ClusterSettings, registries: Registries) {
    this.#settings = settings;
    this.#registries = registries;
  }

  /**
   * A node would pull with the cluster's credentials, or use what another org has left there. So a member's image has
   * to be one that anyone could pull, or that the operator lends.
   */
  async find(request: CreateRequest, warn: (message: string) => void): Promise<Root> {
    const { image = SYSTEM, isOperatorsImage, pull, signal } = request;
    if (image.trim() === SYSTEM) return rootOf(request, SYSTEM, "", UNREAD);
    const name = registryName(image);
    const isLent = isOperatorsImage || this.#settings.lentImages.some((start) => beginsWith(name, start));
    await this.#registries.member.admit?.(name.registry, "pull");
    try {
      const { image: found, indexDigest } = await abortable(this.#ask(name, isLent, pull === "always"), signal);
      return rootOf(request, name.short, indexDigest ?? found.manifest.digest, found.defaults);
    } catch (error) {
      if (!isLent || !(error instanceof HoldfastError) || signal?.aborted) throw error;
      warn(
        `The gateway cannot read ${quoted(name.short)}, so its ENTRYPOINT, CMD, USER and WORKDIR are not used. ` +
          errorMessage(error),
      );
      return rootOf(request, name.short, "", UNREAD);
    }
  }

  async #ask(name: RegistryName, isLent: boolean, afresh: boolean): Promise<Chosen> {
    const key = `${isLent} ${name.text}`;
    const known = this.#answers.get(key);
    if (known && !afresh && Date.now() - known.at < ANSWER_LIFE_MS) return known.chosen;
    const access = isLent ? this.#registries.operator : this.#registries.member;
    const chosen = await this.#asking.run(key, () => lookUp(name, { access, patience: PATIENCE }));
    this.#answers.set(key, { chosen, at: Date.now() });
    return chosen;
  }
}

function refuse(): Promise<never> {
  const wayOut = "Push one to a registry, and name it when you create a box";
  return Promise.reject(new HoldfastError("unsupported", `A cluster's gateway keeps no images. ${wayOut}.`));
}

export const NO_IMAGES: Images = {
  list: async () => [],
  get: async () => null,
  prune: async () => ({ images: [], freedBytes: 0 }),
  pull: refuse,
  push: refuse,
  tag: refuse,
  remove: refuse,
};
