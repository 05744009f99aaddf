// The one host key of a home. It guards nothing, as both ends are the user's own processes, but SSH needs one.
import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, sign } from "node:crypto";
import { promises as fs } from "node:fs";
import { dirname, join } from "node:path";
import { HoldfastError } from "../api/errors.ts";
import { errorCode, explained } from "../support/failures.ts";
import { readPlainFile, replaceFile } from "../support/files.ts";
import { quoted, randomId } from "../support/text.ts";
import { PacketWriter } from "./packets.ts";

export const HOST_KEY_TYPE = "ssh-ed25519";
export const HOST_KEY_ALIAS = "holdfast";
const MAX_FILE_BYTES = 4096;

export interface HostKey {
  /** In SSH's encoding. */
  publicKey: Buffer;
  sign(data: Buffer): Buffer;
  /** The path of a known_hosts file that has it, under `HOST_KEY_ALIAS`. */
  knownHosts: string;
}

/** Of several that do this at once, the first to link its file wins, and no one sees half a key. */
async function makeKey(path: string): Promise<void> {
  const draft = join(dirname(path), `.key-${randomId()}`);
  await replaceFile(draft, generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" }));
  try {
    await fs.link(draft, path);
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw explained(`write ${quoted(path)}`, error);
  } finally {
    await fs.rm(draft);
  }
}

function readKey(path: string): KeyObject | undefined {
  try {
    const key = createPrivateKey(readPlainFile(path, MAX_FILE_BYTES) ?? "");
    return key.asymmetricKeyType === "ed25519" ? key : undefined;
  } catch {
    return undefined;
  }
}

/** Makes whichever of the key and its known_hosts is missing. */
export async function provideHostKey(home: string): Promise<HostKey> {
  const [path, knownHosts] = [join(home, "ssh/host_key"), join(home, "ssh/known_hosts")];
  const key = readKey(path) ?? (await makeKey(path).then(() => readKey(path)));
  if (!key) throw new HoldfastError("corrupt", `${quoted(path)} is not a host key. Delete it, and another is made.`);

  const point = Buffer.from(createPublicKey(key).export({ format: "jwk" }).x ?? "", "base64url");
  const publicKey = new PacketWriter().string(HOST_KEY_TYPE).string(point).bytes();
  const line = `${HOST_KEY_ALIAS} ${HOST_KEY_TYPE} ${publicKey.toString("base64")}\n`;
  if (readPlainFile(knownHosts, MAX_FILE_BYTES) !== line) await replaceFile(knownHosts, line);
  return { publicKey, sign: (data) => sign(null, data, key), knownHosts };
}
