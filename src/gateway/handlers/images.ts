import { HoldfastError } from "../../api/errors.ts";
import * as check from "../../box/check.ts";
import { missingImage } from "../../box/images/names.ts";
import { SNAPSHOT_OPTIONS } from "../../box/spec.ts";
import { snakeKeys } from "../../support/casing.ts";
import { isAtLeast } from "../access/roles.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { checkImageName } from "../orgs/images.ts";
import { findSandbox } from "../sandboxes/find.ts";

/** Images are files, and no part of a transaction, so a change to them is audited before it is made. */
async function imagesFor(call: Call, image: string, { changes = true } = {}) {
  const { isPlatformAdmin } = call.caller;
  if (!isPlatformAdmin) checkImageName(image);
  // A name that is yet to be refused may be a URL with a password in it.
  call.target = image.includes("@") && !image.includes("@sha256:") ? null : image;
  if (changes) await call.auditAhead();
  return call.tenant.images({ asOperator: isPlatformAdmin });
}

export const IMAGES: Handlers<Under<"images">> = {
  async "images.list"({ tenant, caller }) {
    const all = await (await tenant.images()).list();
    // One with no name may hold the files of someone's own sandbox, which its digest would open to anyone.
    return { items: all.filter(({ name }) => name !== null || isAtLeast(caller.role, "admin")).map(snakeKeys) };
  },

  async "images.get"(call, { image }) {
    const found = await (await imagesFor(call, image, { changes: false })).get(image);
    if (!found) throw missingImage(image);
    return snakeKeys(found);
  },

  "images.pull": async (call, { image }) =>
    snakeKeys(await (await imagesFor(call, image)).pull(image, { signal: call.signal })),

  async "images.tag"(call, { image, name }) {
    call.detail.name = checkImageName(name);
    return snakeKeys(await (await imagesFor(call, image)).tag(image, name));
  },

  async "images.push"(call, { image, to }) {
    call.detail.to = checkImageName(to ?? image);
    return { digest: await (await imagesFor(call, image)).push(image, { to, signal: call.signal }) };
  },

  async "images.remove"(call, { image, force }) {
    const images = await imagesFor(call, image);
    await images.remove(image, { force }).catch((error) => Promise.reject(withoutNames(call, error)));
    return {};
  },

  async "images.prune"(call, { all }) {
    await call.auditAhead();
    const { images, freedBytes } = await (await call.tenant.images()).prune({ all });
    return { images: images.map(snakeKeys), freed_bytes: freedBytes };
  },

  async "images.snapshot"(call, { sandbox, name, ...settings }) {
    const { record } = await findSandbox(call, sandbox, "use");
    const request = check.checkOptions({ ...settings, signal: call.signal }, SNAPSHOT_OPTIONS);
    call.detail.name = name && checkImageName(name);
    await call.tenant.requireImageRoom(call.org);
    await call.auditAhead();
    return snakeKeys(await call.tenant.lifecycle.contents.snapshot(record, name ?? null, request));
  },
};

/** The boxes that use an image or a volume may be others' own, whose names only admins are told. */
export function withoutNames({ caller }: Call, error: unknown): unknown {
  if (!(error instanceof HoldfastError) || error.code !== "in_use" || isAtLeast(caller.role, "admin")) return error;
  return new HoldfastError(
    "in_use",
    "It is in use, by a box or under other names. Remove those first, or ask an admin.",
  );
}
