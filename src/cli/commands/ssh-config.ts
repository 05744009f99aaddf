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
  const file = (name: string) => process.env[name] && resolve(process.env[name]);
  const variables = {
    HOLDFAST_HOME: home,
    HOLDFAST_URL: url,
    ...(url !== LOCAL && { HOLDFAST_ORG: org, HOLDFAST_TOKEN_FILE: file("HOLDFAST_TOKEN_FILE") }),
    ...(url.startsWith("https:") && { NODE_EXTRA_CA_CERTS: file("NODE_EXTRA_CA_CERTS") }),
  };
  return Object.entries(variables).flatMap(([name, value]) => (value ? `${name}=${value}` : []));
}

export default defineCommand({
  summary: "Print an ssh_config block that lets ssh, scp, sftp, rsync and editors reach a box",
  usage: "BOX",
  flags: { name: { value: "NAME", help: "What ssh is to call it (default: BOX)" } },
  operands: [1, 1],
  async run({ flags, operands: [name = ""] }) {
    const info = await withBox(name, (box) => box.info());
    const { defaultUser, hostBlock, provideHostKey } = await loadSsh();
    const home = openHome(defaultHome());
    const { knownHosts } = await provideHostKey(home);
    const holdfast = [process.execPath, "--", join(PACKAGE_ROOT, "entry/holdfast.cjs")];
    const proxy = ["/usr/bin/env", ...whereabouts(home), ...holdfast, "ssh-proxy", name];
    print(hostBlock({ alias: flags.name ?? name, user: defaultUser(info), proxy, knownHosts }));
    return 0;
  },
});
