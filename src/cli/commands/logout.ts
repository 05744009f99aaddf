import { defineCommand } from "../command.ts";
import { forgetLogin } from "../gateway/login-file.ts";
import { printLine } from "../report.ts";

export default defineCommand({
  summary: "Forget the gateway and its token, which stays good until `token revoke`",
  usage: "",
  flags: {},
  operands: [0, 0],
  async run() {
    forgetLogin();
    printLine("Signed out. Commands act on this machine's boxes, unless HOLDFAST_URL is set.");
    return 0;
  },
});
