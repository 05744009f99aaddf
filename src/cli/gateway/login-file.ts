// What `holdfast login` keeps. docs/storage.md has the format.
import { rmSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { defaultHome, openHome } from "../../box/home.ts";
import { explained, unless } from "../../support/failures.ts";
import { readBounded, replaceFile } from "../../support/files.ts";
import { fieldsOf, parseJson, textOf } from "../../support/json.ts";
import { decodeProse, quoted } from "../../support/text.ts";

const VERSION = 1;
const MAX_BYTES = 16 * 1024;

export interface Login {
  url: string;
  token: string;
  /** Null for the token's own. */
  org: string | null;
}

function loginFile(): string {
  return `${defaultHome()}/keys/login.json`;
}

/** One that cannot be read is an error, or a command meant for the gateway would act on this machine. */
export function readLogin(): Login | null {
  const path = loginFile();
  let bytes: Buffer | undefined;
  try {
    bytes = unless(["ENOENT", "ENOTDIR"], () => readBounded(path, MAX_BYTES));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  if (!bytes) return null;
  openHome(defaultHome()); // someone else's could lead to a gateway of theirs
  const { version, url, token, org } = fieldsOf(parseJson(decodeProse(bytes)));
  if (typeof version === "number" && version > VERSION) {
    throw new HoldfastError("unsupported", `${quoted(path)} is from a newer Holdfast. Upgrade, or log in again.`);
  }
  if (version === VERSION && textOf(url) && textOf(token)) {
    return { url: textOf(url), token: textOf(token), org: textOf(org) || null };
  }
  throw new HoldfastError(
    "corrupt",
    `${quoted(path)} is damaged. Run \`holdfast login\` again, or \`holdfast logout\`.`,
  );
}

export async function saveLogin(login: Login): Promise<void> {
  openHome(defaultHome());
  await replaceFile(loginFile(), `${JSON.stringify({ version: VERSION, ...login })}\n`);
}

export function forgetLogin(): void {
  rmSync(loginFile(), { force: true });
}
