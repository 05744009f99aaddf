import { HoldfastError } from "../../api/errors.ts";
import { type PackOptions, packTree } from "../../image/layers/pack.ts";
import { quoted } from "../../support/text.ts";
import type { HomeAccess } from "../home-access.ts";
import { openFiles } from "./files.ts";
import { missingError, readRecord, volumeFolder } from "./record.ts";

/** It takes no lock, so that a slow reader holds nobody up. */
export async function* exportVolume(
  access: HomeAccess,
  name: string,
  { signal, ...packing }: PackOptions & { signal?: AbortSignal | undefined },
): AsyncGenerator<Buffer> {
  const folder = volumeFolder(access.home, name);
  const record = readRecord(folder);
  if (!record) throw missingError(name);
  const tree = await openFiles(access, folder, record, signal);
  try {
    for await (const chunk of packTree(tree, packing)) {
      // Files that are being deleted must not pass for a whole backup, and the last chunk has the archive's end.
      if (readRecord(folder)?.files !== record.files) {
        const problem = `The volume ${quoted(name)} was removed or filled anew during its export.`;
        throw new HoldfastError("not_found", `${problem} Discard the archive.`);
      }
      yield chunk;
    }
  } finally {
    await tree.close();
  }
}
