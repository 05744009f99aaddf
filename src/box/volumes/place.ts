import type { Place } from "../../keeper/place.ts";

export function volumePlace(home: string, name: string): Place {
  return { folder: `${home}/volumes/${name}/files` };
}
