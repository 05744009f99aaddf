import { join, resolve } from "node:path";
import { defaultHome, openHome } from "../../box/home.ts";
import { PACKAGE_ROOT } from "../../package-root.ts";
import { withBox } from "../boxes.ts";
import { loadSsh } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { chosenGateway, LOCAL } from "../gateway/choose.ts";
import { print } from "../report.ts";

/** Where the box is, since an editor runs ssh without the user's variables. A token never goes in a config. */
function whereabouts(home: string): string[] {
  const { url = LOCAL, org = process.env.HOLDFAST_ORG } = chosenGateway() ?? {};
  const tokenFile = url !== LOCAL && process.env.HOLDFAST_TOKEN_FILE;
  const variables = { HOME: home, URL: url, ORG: url !== LOCAL && org, TOKEN_FILE: tokenFile && resolve(tokenFile) };
  return Object.entries(variables).flatMap(([name, value]) => (value ? `HOLDFAST_${name}=${value}` : []));
}

export default defineCommand({
  summary: "Print an ssh_config block that lets ssh, scp, sftp, rsync and editors reach a box",
  usage: "BOX",
  flags: { host: { value: "ALIAS", help: "What ssh is to call it. Default: BOX" } },
  operands: [1, 1],
  async run({ flags, operands: [name = ""] }) {
    const info = await withBox(name, (box) => box.info());
    const { defaultUser, hostBlock, provideHostKey } = await loadSsh();
    const home = openHome(defaultHome());
    const { knownHosts } = await provideHostKey(home);
    const holdfast = [process.execPath, "--", join(PACKAGE_ROOT, "entry/holdfast.cjs")];
    const proxy = ["/usr/bin/env", ...whereabouts(home), ...holdfast, "ssh-proxy", name];
    print(hostBlock({ alias: flags.host ?? name, user: defaultUser(info), proxy, knownHosts }));
    return 0;
  },
});
