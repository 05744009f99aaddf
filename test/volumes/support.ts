import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { openRuntime, tempHome } from "../support/machine.ts";
import { bytesOf, sh } from "../support/streams.ts";
import { tarOf } from "../support/tar.ts";

export function mounting(volume, more = {}) {
  return { mounts: [{ volume, target: "/data" }], ...more };
}

export function archiveOf(entries) {
  return Readable.from([tarOf(entries)]);
}

export async function openVolumes(home = tempHome()) {
  const runtime = await openRuntime(home);
  return {
    home,
    runtime,
    volumes: runtime.volumes,
    /** What a script prints in a fresh box that starts in the volume. */
    inVolume: async (volume, script, options = {}) =>
      (await runtime.run(sh(`cd /data; ${script}`), mounting(volume, { check: true, ...options }))).stdout,
    copy: (from, to) => runtime.volumes.import(to, runtime.volumes.export(from)),
    exported: (volume) => bytesOf(runtime.volumes.export(volume)),
    /** What is on the disk, whether or not it is a volume. */
    stored: (...names) => {
      const folder = join(home, "volumes", ...names);
      return fs.existsSync(folder) ? fs.readdirSync(folder).sort() : [];
    },
  };
}
