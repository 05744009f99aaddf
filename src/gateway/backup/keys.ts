// Restores keys. One that the home has is never replaced, since whatever is newer than the backup needs it.
import { readFileSync, renameSync } from "node:fs";
import { explained, unless } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import { homeKey } from "../home.ts";
import { Vault } from "../vault.ts";
import { damaged } from "./frames.ts";
import { addFile, KEY_FILE, ORG_KEY_FILES, orgPart } from "./home-files.ts";
import type { Reporter } from "./report.ts";

export interface Keys {
  /** The home's, from now on. */
  vault: Vault;
  /** Turns what is sealed in the backup into the same for the home. */
  reseal(sealed: string): Promise<string>;
}

function fileAt(path: string): Buffer | undefined {
  try {
    return unless(["ENOENT"], () => readFileSync(path));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
}

export async function restoreGatewayKey(home: string, key: Buffer, reporter: Reporter): Promise<Keys> {
  const [path, old] = [`${home}/${KEY_FILE}`, await Vault.from(key.toString())];
  if (!old) throw damaged("has a key that cannot be one");
  const present = fileAt(path);
  const vault = present && (await Vault.from(present.toString()));
  if (vault && homeKey(vault) !== homeKey(old)) {
    const note = "It is not the backup's. Secrets are encrypted to it anew, and E2B's keys and previews' sessions end.";
    reporter.tell("key", null, KEY_FILE, "kept", note);
    // What the backup's own key could not open is no worse off as it is.
    const reseal = (sealed: string) => old.unseal(sealed, "It").then(vault.seal.bind(vault), () => sealed);
    return { vault, reseal };
  }
  if (!vault) {
    const aside = `${path}.damaged-${randomId()}`;
    if (present) renameSync(path, aside);
    await addFile(home, KEY_FILE, key);
    reporter.tell("key", null, KEY_FILE, "restored", present && `The damaged one is now ${quoted(aside)}.`);
  }
  return { vault: old, reseal: async (sealed) => sealed };
}

/** For any other key, the admin's token, and known_hosts. */
export async function restoreSmallFile(home: string, path: string, bytes: Buffer, reporter: Reporter): Promise<void> {
  const [present, [orgId = null, name = path]] = [fileAt(`${home}/${path}`), orgPart(path)];
  if (!present) return addFile(home, path, bytes);
  if (present.equals(bytes) || !ORG_KEY_FILES.includes(name) || name.endsWith(".pub")) return;
  const loss = name.startsWith("ssh/") ? "hosts need the new public key" : "boxes that have secrets reach nothing";
  reporter.tell("key", orgId, name, "kept", `It is not the backup's, so restored ${loss}.`);
}
