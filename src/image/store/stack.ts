// Where an image's layers lie once they are unpacked. Every boot asks, so it loads little.
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { type IdMap, idMapKey } from "../../keeper/id-map.ts";
import { hexOf, type ImageLayer } from "../model.ts";
import { IMAGES_FOLDER, type ImageRecord, type Survey } from "./catalog.ts";

/** Relative to the home, as are all the folders here. It has one folder for each id map. */
export const UNPACKED_FOLDER = `${IMAGES_FOLDER}/layers`;

// Raise it whenever src/image/layers/top.ts would write something else.
const TOP_LAYER_VERSION = 1;
const BASE_NAME_DIGITS = 16;

/** What a layer's files depend on, besides the image. */
export interface Footing {
  ids: IdMap;
  /** The system image's layers, top first, for an image that lies on those. */
  base: readonly string[];
}

/** A layer is unpacked over those under it, so its name is its chain id, and then what that lies on. */
export function layerFolder({ chainId }: ImageLayer, { ids, base }: Footing): string {
  const names = [hexOf(chainId), ...base.map((layer) => basename(layer).slice(0, BASE_NAME_DIGITS))];
  return `${UNPACKED_FOLDER}/${idMapKey(ids)}/${names.join("-")}`;
}

/** For a home that takes no overlay: that layer and all under it, in one folder. */
export function flatFolder(layer: ImageLayer, footing: Footing): string {
  return `${layerFolder(layer, footing)}-flat`;
}

/** What Holdfast lays over an OCI image. */
export function topFolder({ hasSudo, hasApt }: Survey, ids: IdMap): string {
  const extras = ids.scheme === "single" ? `${hasSudo ? "-sudo" : ""}${hasApt ? "-apt" : ""}` : "";
  return `${UNPACKED_FOLDER}/${idMapKey(ids)}/top-${TOP_LAYER_VERSION}${extras}`;
}

/** Top first, down to the base. Null unless they are all there. */
export function imageFolders(home: string, layers: readonly ImageLayer[], footing: Footing): string[] | null {
  const isThere = (folder: string) => existsSync(`${home}/${folder}`);
  const folders = layers.map((layer) => layerFolder(layer, footing)).reverse();
  if (folders.every(isThere)) return [...folders, ...footing.base];
  const flat = flatFolder(layers.at(-1) as ImageLayer, footing);
  return isThere(flat) ? [flat] : null;
}

/** All that a box's root is made of, top first. Null unless it is ready. */
export function readyStack(home: string, { image, survey }: ImageRecord, footing: Footing): string[] | null {
  const folders = imageFolders(home, image.layers, footing);
  if (!folders || image.overSystem) return folders;
  const top = survey && topFolder(survey, footing.ids);
  return top && existsSync(`${home}/${top}`) ? [top, ...folders] : null;
}
