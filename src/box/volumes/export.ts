// A volume's files, as a tar archive. It takes no lock, so that a slow reader holds nobody up.
import { HoldfastError } from "../../api/errors.ts";
import { type NewTarEntry, writeTar } from "../../image/tar/write.ts";
import { HardLinks } from "../../keeper/trees/copy.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { quoted } from "../../support/text.ts";
import type { HomeAccess } from "../home-access.ts";
import { openFiles } from "./files.ts";
import { missingError, readRecord, volumeFolder } from "./record.ts";

const [TOP, SLASH] = [Buffer.from("."), Buffer.from("/")];

async function* entriesOf(tree: Tree): AsyncGenerator<NewTarEntry, void> {
  const hardLinks = new HardLinks();
  for await (const entry of tree.walk({ contents: true })) {
    const { type } = entry;
    if (type === "other" || type === "whiteout") continue;
    const path = type === "folder" ? Buffer.concat([entry.path.length > 0 ? entry.path : TOP, SLASH]) : entry.path;
    const target = hardLinks.earlierName(entry, path);
    yield { ...entry, type, path, ...(target && { type: "hardlink", target, size: 0, contents: undefined }) };
  }
}

export function exportVolume(access: HomeAccess, name: string, signal?: AbortSignal): AsyncGenerator<Buffer, void> {
  const folder = volumeFolder(access.home, name);
  async function* entries(): AsyncGenerator<NewTarEntry, void> {
    const record = readRecord(folder);
    if (!record) throw missingError(name);
    const tree = await openFiles(access, folder, record, signal);
    try {
      yield* entriesOf(tree);
    } finally {
      await tree.close();
    }
    // Files that were being deleted must not pass for a whole backup.
    if (readRecord(folder)?.files !== record.files) {
      const problem = `The volume ${quoted(name)} was removed or filled anew during its export.`;
      throw new HoldfastError("not_found", `${problem} Discard the archive.`);
    }
  }
  return writeTar(entries());
}
