// Makes a layer of what a box has changed. The box is frozen only while its changes are copied out.

import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { SYSTEM_BUNDLES } from "../../egress/tls/bundles.ts";
import { addLayer, type NewLayer } from "../../image/compose.ts";
import { fingerprintOf } from "../../image/fingerprint.ts";
import { type PackOptions, packTree } from "../../image/layers/pack.ts";
import type { ImageStore } from "../../image/store/store.ts";
import { placeIn } from "../../keeper/place.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { shownPath } from "../../keeper/trees/paths.ts";
import { openTree } from "../../keeper/trees/tree.ts";
import { ignore } from "../../support/async.ts";
import { explained } from "../../support/failures.ts";
import { readSetting } from "../../support/machine.ts";
import { type Form, parseMemo } from "../../support/stored.ts";
import { quoted } from "../../support/text.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";
import { addedAuthorities, TRUST_ANCHOR, TRUST_FOLDER } from "../network/trust.ts";
import type { Stillness } from "../stillness.ts";

const MEMO_VERSION = 1;
const READ_BYTES = 1024 * 1024;

export interface Captured {
  layer: NewLayer;
  /** The layer is the box's whole root, and not its changes to its image. */
  isWhole: boolean;
  /** When the files were first found to be like this, in ISO 8601. */
  createdAt: string;
}

export interface Capturing {
  still: Stillness;
  compress: boolean;
  signal: AbortSignal;
}

/** The box's last capture, so that files that have not changed are not read again. */
interface Memo extends Captured {
  version: number;
  fingerprint: string;
}

function readMemo(path: string): Memo | undefined {
  const layer: Form = { mediaType: "string", digest: "string", size: "number", diffId: "string" };
  return parseMemo(readSetting(path), MEMO_VERSION, { layer, isWhole: "boolean", createdAt: "string" });
}

async function openFiles(
  { driver, keeper }: HomeAccess,
  { id, spec }: BoxRef,
  signal: AbortSignal,
): Promise<{ tree: Tree; isWhole: boolean }> {
  const { ids, files } = driver.storageOf(id, spec);
  const isWhole = !files.disk && existsSync(`${files.folder}/root`);
  const place = placeIn(files, isWhole ? "root" : "upper");
  return { tree: await openTree({ keeper: await keeper(), ids, place, signal }), isWhole };
}

/** Whoever runs the image must not be made to trust the authority of this box, or those of this machine. */
function withoutAuthorities({ spec }: BoxRef): PackOptions["edit"] {
  if (!spec.network) return undefined;
  const added = addedAuthorities(spec.network);
  return async ({ path, type }, read) => {
    const name = `/${path.toString("latin1")}`;
    if (name === TRUST_FOLDER || name === TRUST_ANCHOR) return "drop";
    if (type !== "file" || !SYSTEM_BUNDLES.includes(name)) return undefined;
    const bundle = (await read()).toString("latin1");
    return {
      contents: Buffer.from(
        added.reduce((text, pem) => text.replaceAll(pem, ""), bundle),
        "latin1",
      ),
    };
  };
}

/** Within `store.using`. */
export async function captureLayer(
  access: HomeAccess,
  store: ImageStore,
  box: BoxRef,
  how: Capturing,
): Promise<Captured> {
  const memoFile = `${access.driver.storageOf(box.id, box.spec).folder}/${how.compress ? "snapshot" : "fork"}.json`;
  const onLeftOut: PackOptions["onLeftOut"] = (path, reason) => {
    if (reason === "name")
      access.warn(`${shownPath(path)} is left out, as in an image that name would mean a deletion.`);
  };
  const scratch = await store.blobs.scratch();
  try {
    const seen = await how.still(async ({ mapsFiles }) => {
      const { tree, isWhole } = await openFiles(access, box, how.signal);
      try {
        const [fingerprint, memo] = [await fingerprintOf(tree), readMemo(memoFile)];
        if (memo?.fingerprint === fingerprint && store.blobs.has(memo.layer.digest)) return memo;
        const edit = withoutAuthorities(box);
        for await (const chunk of packTree(tree, { asLayer: true, edit, onLeftOut })) await scratch.appendFile(chunk);
        // A file that is mapped can change and keep its times, so then there is nothing to know the files by.
        return { fingerprint: mapsFiles ? "" : fingerprint, isWhole, createdAt: new Date().toISOString() };
      } finally {
        await tree.close();
      }
    });
    if ("layer" in seen) return seen;
    const tar = scratch.createReadStream({ start: 0, autoClose: false, highWaterMark: READ_BYTES, signal: how.signal });
    const memo: Memo = { version: MEMO_VERSION, ...seen, layer: await addLayer(store.blobs, tar, how.compress) };
    // It only saves time, and must not bring back the folder of a box that has just been removed.
    await writeFile(memoFile, JSON.stringify(memo)).catch(ignore);
    return memo;
  } catch (error) {
    throw explained(`save the files of box ${quoted(box.name)}`, error);
  } finally {
    await scratch.close();
  }
}
