// The block of ssh_config that leads to a box.
import type { BoxInfo } from "../api/types.ts";
import { invalid } from "../support/failures.ts";
import { quoted, shellWord } from "../support/text.ts";
import { HOST_KEY_ALIAS } from "./host-key.ts";

// Nothing that ssh takes for a pattern, a flag or a token.
const PLAIN_NAME = /^\w[\w.-]*$/;

export interface HostBlock {
  alias: string;
  user: string;
  /** The words of the command that speaks SSH on its stdin and stdout. */
  proxy: string[];
  knownHosts: string;
}

/** The SSH user name that stands for the box's user. An image chooses the real one, so it may be unfit for a config. */
export function defaultUser({ user }: BoxInfo): string {
  return PLAIN_NAME.test(user) ? user : "holdfast";
}

function withoutTokens(text: string): string {
  // ssh_config has no escape for either.
  if (/\p{Cc}|\$\{/u.test(text)) {
    throw invalid(`ssh_config cannot hold ${quoted(text)}. Use a path with no control character and no "\${" in it.`);
  }
  return text.replaceAll("%", "%%");
}

/** ssh checks that the line's quotes pair up, and takes a backslash for an escape even within single ones. */
function commandWord(word: string): string {
  const pieces = withoutTokens(word).split("\\");
  return pieces.map(shellWord).join("\\\\");
}

export function hostBlock({ alias, user, proxy, knownHosts }: HostBlock): string {
  if (!PLAIN_NAME.test(alias)) {
    throw invalid(`${quoted(alias)} cannot name an SSH host. Give --host a name of letters, digits, "_", "." and "-".`);
  }
  const settings = [
    `User ${user}`,
    `ProxyCommand ${proxy.map(commandWord).join(" ")}`,
    `HostKeyAlias ${HOST_KEY_ALIAS}`,
    `UserKnownHostsFile "${withoutTokens(knownHosts).replace(/["\\]/g, "\\$&")}"`,
    "StrictHostKeyChecking yes",
    // A box is not to have the user's keys because a later `Host *` gives them to every server.
    "ForwardAgent no",
  ];
  return `Host ${alias}\n${settings.map((line) => `  ${line}\n`).join("")}`;
}
