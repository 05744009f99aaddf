// The machine's own resolver, asked so that its search domains do not turn one name into another.
import { promises as dns } from "node:dns";
import { statSync } from "node:fs";
import { readSetting } from "../../support/machine.ts";

const HOSTS_FILE = "/etc/hosts";

let listed = { version: "", names: new Set<string>() };

/**
 * A final dot stops the search, but the C library then misses the name in the hosts file, and a name of one label
 * means nothing without the search. Those two kinds are asked as they are.
 */
export async function systemLookup(host: string): Promise<string[]> {
  const name = host.replace(/\.$/, "");
  const asked = listedNames().has(name) ? name : name.includes(".") ? `${name}.` : host;
  const answers = await dns.lookup(asked, { all: true, verbatim: true });
  return answers.map(({ address }) => address);
}

/** Read again only when it changes, since a hosts file that blocks advertising runs to megabytes. */
function listedNames(): Set<string> {
  const stats = statSync(HOSTS_FILE, { throwIfNoEntry: false });
  const version = `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
  if (version !== listed.version) {
    const text = (readSetting(HOSTS_FILE) ?? "").replace(/#.*/g, "").toLowerCase();
    listed = { version, names: new Set(text.split(/\s+/)) };
  }
  return listed.names;
}
