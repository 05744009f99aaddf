// Looks in an unpacked image for what has to be known before a box starts from it.
import { HoldfastError } from "../../api/errors.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { Gathered } from "../../support/gathered.ts";
import type { Survey } from "./catalog.ts";

// Some ten thousand accounts.
const MAX_ACCOUNT_FILE_BYTES = 1024 * 1024;

export const SUDO = "usr/bin/sudo";
export const APT_SETTINGS = "etc/apt/apt.conf.d";
export const EMPTY_SURVEY: Survey = { passwd: "", group: "", hasSudo: false, hasApt: false };

async function accountFile(tree: Tree, path: string): Promise<string> {
  const entry = await tree.stat(path, { follow: true }).catch((cause) => {
    if (!(cause instanceof HoldfastError)) throw cause;
    throw new HoldfastError(cause.code, `The image's accounts cannot be read. ${cause.message}`, { cause });
  });
  if (entry?.type !== "file") return "";
  if (entry.size > MAX_ACCOUNT_FILE_BYTES) {
    throw new HoldfastError("limit_exceeded", `The image's /${path} is over 1 MiB. Build it with fewer accounts.`);
  }
  const text = new Gathered();
  for await (const chunk of tree.read(path, { follow: true })) text.add(chunk);
  return text.bytes.toString();
}

export async function survey(tree: Tree): Promise<Survey> {
  return {
    passwd: await accountFile(tree, "etc/passwd"),
    group: await accountFile(tree, "etc/group"),
    // With no link on the way, since the top layer has folders there, which would hide one.
    hasSudo: (await tree.stat(SUDO)) !== null,
    hasApt: (await tree.stat(APT_SETTINGS))?.type === "folder",
  };
}
