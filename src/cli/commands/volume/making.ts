// What the commands that make a volume share.
import type { VolumeInfo, Volumes } from "../../../api/volumes.ts";
import { withRuntime } from "../../boxes.ts";
import { printJson, printLine } from "../../report.ts";

export const MAKING_FLAGS = {
  size: { value: "SIZE", help: "Limit what it holds, such as 10g" },
  json: { help: "Print the volume as JSON" },
} as const;

export async function makeVolume(json: boolean, make: (volumes: Volumes) => Promise<VolumeInfo>): Promise<number> {
  const volume = await withRuntime(({ volumes }) => make(volumes));
  if (json) printJson(volume);
  else printLine(volume.name);
  return 0;
}
