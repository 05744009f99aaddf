// Images made of boxes.
import type { ImageInfo } from "../../api/images.ts";
import type { Abortable } from "../../api/types.ts";
import { composeImage } from "../../image/compose.ts";
import { BASE_LABEL, type Image } from "../../image/model.ts";
import type { ImageRecord } from "../../image/store/catalog.ts";
import type { ImageStore } from "../../image/store/store.ts";
import { type Fields, fieldsOf } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";
import type { BoxSpec, SnapshotRequest } from "../spec.ts";
import type { Stillness } from "../stillness.ts";
import { type Capturing, captureLayer } from "./capture.ts";
import { likelyUser } from "./identity.ts";
import { describeStored, ownName } from "./local.ts";
import { missingImage } from "./names.ts";
import { openStore } from "./store.ts";

/** The box's own environment and command are left out: nothing can tell which of their words are tokens. */
function settingsOf(
  before: Fields,
  parent: ImageRecord | null,
  { system, user, cwd }: BoxSpec,
  request: SnapshotRequest,
): Fields {
  const { entrypoint, cmd, env } = request;
  const usual = system ? system.caller : parent && likelyUser(parent);
  const isUsual = usual?.uid === user.uid && usual.gid === user.gid;
  // A name or a lone number brings the user's other groups with it, where a pair does not.
  const isListed = !system && user.groups !== undefined && user.groups.length > 1;
  return {
    ...before,
    ...(!isUsual && { User: isListed ? user.name : `${user.uid}:${user.gid}` }),
    WorkingDir: cwd,
    ...(entrypoint && { Entrypoint: entrypoint, Cmd: [] }),
    ...(cmd && { Cmd: cmd }),
    ...(env && { Env: Object.entries({ ...parent?.image.defaults.env, ...env }).map((pair) => pair.join("=")) }),
    ...(system && { Labels: { ...fieldsOf(before.Labels), [BASE_LABEL]: "system" } }),
  };
}

async function imageOf(
  access: HomeAccess,
  store: ImageStore,
  box: BoxRef,
  request: SnapshotRequest,
  how: Capturing,
): Promise<Image> {
  const { catalog, blobs } = store;
  const parent = box.spec.image && catalog.record(box.spec.image.digest);
  if (box.spec.image && !parent) throw missingImage(box.spec.image.name);
  const { layer, isWhole, createdAt } = await captureLayer(access, store, box, how);
  const image = await composeImage(blobs, {
    parent: parent?.image ?? null,
    layers: [...(isWhole ? [] : (parent?.image.layers ?? [])), layer],
    settings: (before) => settingsOf(before, parent, box.spec, request),
    createdAt,
    madeBy: "holdfast snapshot",
  });
  if (!catalog.record(image.manifest.digest)) await catalog.putRecord({ image, survey: null });
  return image;
}

export async function snapshot(
  access: HomeAccess,
  box: BoxRef,
  text: string | null,
  request: SnapshotRequest,
  still: Stillness,
): Promise<ImageInfo> {
  const name = text === null ? null : ownName(text);
  const store = openStore(access);
  return store.withRoom(`make a snapshot of box ${quoted(box.name)}`, request.signal, (signal) =>
    store.using(signal, async () => {
      const image = await imageOf(access, store, box, request, { still, compress: true, signal });
      if (name) await store.catalog.giveName(name, image.manifest.digest);
      return describeStored(image, name?.short ?? null);
    }),
  );
}

/** An image that has no name and is not compressed, which nothing deletes until `use` is over. */
export function withForkImage<T>(
  access: HomeAccess,
  box: BoxRef,
  how: { still: Stillness } & Abortable,
  use: (digest: string) => Promise<T>,
): Promise<T> {
  const store = openStore(access);
  return store.withRoom(`fork box ${quoted(box.name)}`, how.signal, (signal) =>
    store.using(signal, async () =>
      use((await imageOf(access, store, box, {}, { ...how, compress: false, signal })).manifest.digest),
    ),
  );
}
