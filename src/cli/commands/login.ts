import { loadClient } from "../../remote/bundles/load.ts";
import { checkToken, gatewayUrl, openClient } from "../../remote/credentials.ts";
import { invalid } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { defineCommand } from "../command.ts";
import { FOR_LOCAL_BOXES } from "../gateway/choose.ts";
import { type Login, saveLogin } from "../gateway/login-file.ts";
import { printLine, warn } from "../report.ts";
import { readSecret } from "../secret-input.ts";

const MAX_INPUT_BYTES = 4096;
const INVITE_LINK = /^(https?:\/\/[^#]+)\/invite#(\S+)$/;

/** It is saved at once, since an invite works only once. */
async function accept(url: string, code: string): Promise<Login> {
  const client = new (await loadClient()).GatewayClient(url);
  const { token } = await client.call("invites.accept", { code }).finally(() => client.close());
  await saveLogin({ url, token, org: null });
  return { url, token, org: null };
}

async function credentialsFrom(given: string | undefined): Promise<Login> {
  if (given?.includes("#"))
    throw invalid("Others can read an argument. Run `holdfast login` alone, and paste the link.");
  const url = given === undefined ? undefined : gatewayUrl(given);
  const text = (await readSecret(url ? "Token or invite link" : "Invite link", MAX_INPUT_BYTES)).trim();
  if (text === "") throw invalid("Nothing was given on stdin. Give a token or an invite link there.");
  const [, inviter, code] = INVITE_LINK.exec(text) ?? [];
  if (inviter && code) return accept(url ?? gatewayUrl(inviter), code);
  if (url) return { url, token: checkToken(text), org: null };
  throw invalid("That is not an invite link. For a token, say which gateway: holdfast login URL");
}

export default defineCommand({
  summary: "Sign in to a gateway with a token or an invite link, from stdin. Commands then act on it",
  usage: "[URL]",
  flags: { org: { value: "NAME", help: "As a platform admin, act in this org" } },
  operands: [0, 1],
  async run({ flags, operands: [given] }) {
    const { HOLDFAST_URL } = process.env;
    const { url, token } = await credentialsFrom(given);
    const client = await openClient({ url, token });
    const own = await client.call("whoami", {});
    client.org = flags.org ?? own.org;
    await client.call("orgs.get", {});
    await saveLogin({ url, token, org: flags.org ?? null });
    printLine(printable(`Signed in to ${url} as ${own.name}, ${own.role} of ${client.org}.`));
    printLine(FOR_LOCAL_BOXES);
    if (HOLDFAST_URL && HOLDFAST_URL !== url) warn("HOLDFAST_URL is set, and comes before this. Unset it.");
    return 0;
  },
});
