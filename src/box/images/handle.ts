import type { Images } from "../../api/images.ts";
import * as check from "../check.ts";

const PUSH_OPTIONS = { ...check.TRANSFER_OPTIONS, to: check.text };

function named(image: unknown): string {
  return check.text(image, "An image's name");
}

/** `runtime.images`: checks what callers pass, and hands on to a backend's images. */
export function imagesOver(open: () => Promise<Images>): Images {
  return {
    pull: async (name, options = {}) =>
      (await open()).pull(named(name), check.checkOptions(options, check.TRANSFER_OPTIONS)),
    list: async () => (await open()).list(),
    get: async (image) => (await open()).get(named(image)),
    tag: async (image, name) => (await open()).tag(named(image), named(name)),
    push: async (image, options = {}) => (await open()).push(named(image), check.checkOptions(options, PUSH_OPTIONS)),
    remove: async (image, options = {}) =>
      (await open()).remove(named(image), check.checkOptions(options, { force: check.flag })),
    prune: async (options = {}) => (await open()).prune(check.checkOptions(options, { all: check.flag })),
  };
}
