// The gateway's key, and what is encrypted to it. `age -d -i keys/gateway` reads the same.
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { armor, Decrypter, Encrypter, generateX25519Identity, identityToRecipient } from "age-encryption";
import { HoldfastError } from "../api/errors.ts";
import { explained, unless } from "../support/failures.ts";
import { replaceFile } from "../support/files.ts";
import { RecentMap } from "../support/recent-map.ts";
import { quoted } from "../support/text.ts";

// Each opening takes milliseconds, and a workspace's secrets are opened at every change to its org.
const MAX_KEPT_OPEN = 1024;

export class Vault {
  readonly #encrypter = new Encrypter();
  readonly #decrypter = new Decrypter();
  readonly #opened = new RecentMap<string, string>(MAX_KEPT_OPEN);
  readonly #identity: string;

  private constructor(identity: string, recipient: string) {
    this.#identity = identity;
    this.#encrypter.addRecipient(recipient);
    this.#decrypter.addIdentity(identity);
  }

  /** `isNeeded` says that something has been encrypted already, so that a new key would not do. */
  static async open(path: string, isNeeded: boolean): Promise<Vault> {
    const unusable = (state: string) =>
      new HoldfastError(
        "corrupt",
        `The gateway's key in ${quoted(path)} is ${state}. Restore it from a backup. Or put a new one there with ` +
          "age-keygen, and then set each secret again and rotate each workspace's token.",
      );
    let text: string | undefined;
    try {
      text = unless(["ENOENT"], () => readFileSync(path, "utf8"));
    } catch (error) {
      throw explained(`read ${quoted(path)}`, error);
    }
    if (text === undefined) {
      if (isNeeded) throw unusable("missing");
      text = `${await generateX25519Identity()}\n`;
      await replaceFile(path, text);
    }
    return (await Vault.from(text)) ?? Promise.reject(unusable("damaged"));
  }

  /** Null if the text has no key. */
  static async from(text: string): Promise<Vault | null> {
    const [identity = ""] = /AGE-SECRET-KEY-1\w+/.exec(text) ?? [];
    const recipient = await identityToRecipient(identity).catch(() => null);
    return recipient ? new Vault(identity, recipient) : null;
  }

  /** A key for one purpose, which says nothing of the others. */
  keyFor(purpose: string): Buffer {
    return createHmac("sha256", this.#identity).update(purpose).digest();
  }

  async seal(text: string): Promise<string> {
    return armor.encode(await this.#encrypter.encrypt(text));
  }

  /** `what` starts a sentence. */
  async unseal(sealed: string, what: string): Promise<string> {
    try {
      const text = this.#opened.get(sealed) ?? (await this.#decrypter.decrypt(armor.decode(sealed), "text"));
      this.#opened.set(sealed, text);
      return text;
    } catch {
      throw new HoldfastError("corrupt", `${what} was stored with another key than the gateway has. Replace it.`);
    }
  }
}
