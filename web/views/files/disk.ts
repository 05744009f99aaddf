// Hosts and boxes have the same operations on files, under different names.
import type { Output } from "../../../src/api/operations/all.ts";
import { call } from "../../api/client.ts";
import type { Place } from "../../shell/context.ts";

export type FileInfo = Output<"files.list">["items"][number];

/** A row of the tree. A link that leads to a folder has the type "directory". */
export interface Found extends Pick<FileInfo, "type" | "size"> {
  path: string;
}

const ON_HOST = {
  family: "hosts",
  list: "hosts.listFiles",
  read: "hosts.readFile",
  download: "hosts.download",
  upload: "hosts.upload",
} as const;

const IN_BOX = {
  family: "files",
  list: "files.list",
  read: "files.read",
  download: "files.download",
  upload: "files.upload",
} as const;

const MAX_LISTED_AT_ONCE = 10_000;

export function operationsOn(place: Place) {
  return place.host === undefined ? IN_BOX : ON_HOST;
}

export function joinPath(folder: string, name: string): string {
  return `${folder.replace(/\/$/, "")}/${name}`;
}

export function parentOf(path: string): string {
  return path.replace(/\/?[^/]+\/*$/, "") || "/";
}

/** All that is in a folder now. */
export async function namesIn(place: Place, path: string): Promise<Set<string>> {
  const names = new Set<string>();
  for (let offset: number | null = 0; offset !== null; ) {
    const page: Output<"files.list"> = await call(operationsOn(place).list, {
      ...place,
      path,
      offset,
      limit: MAX_LISTED_AT_ONCE,
    });
    for (const { name } of page.items) names.add(name);
    offset = page.next_offset;
  }
  return names;
}

/** A listing does not say what a link leads to. */
export function leadsToFolder(place: Place, path: string): Promise<boolean> {
  return call(operationsOn(place).list, { ...place, path, limit: 1 }).then(
    () => true,
    () => false,
  );
}
