import { defaultHome, openHome } from "../../box/home.ts";
import { ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { withBox } from "../boxes.ts";
import { loadSsh } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { OWN_FAILURE, reportFailure, standard } from "../report.ts";

export default defineCommand({
  summary: "Be a box's SSH server on stdin and stdout, for the ProxyCommand that ssh-config prints",
  usage: "BOX",
  flags: {},
  operands: [1, 1],
  async run({ operands: [name] }) {
    if (process.stdin.isTTY)
      throw invalid("This command is for ssh to run. Set that up with `holdfast ssh-config BOX`.");
    // The end of stdin is what ends this. ssh sends SIGHUP as it leaves, before the box has been tidied, and Ctrl-C in
    // sftp is meant for one transfer.
    for (const signal of ["SIGHUP", "SIGINT"]) process.on(signal, ignore);
    const { provideHostKey, serveSsh } = await loadSsh();
    const key = await provideHostKey(openHome(defaultHome()));
    const options = { input: process.stdin, output: standard("stdout"), key, onFailure: reportFailure };
    return (await serveSsh((work) => withBox(name, work), options)) ? 0 : OWN_FAILURE;
  },
});
