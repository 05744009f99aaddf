import { RUN_COMMAND, RUN_SHELL, surveyLogin } from "../../../box/logins.ts";
import { Runtime } from "../../../box/runtime.ts";
import { RemoteBackend } from "../../../remote/backend.ts";
import { COMMAND_FLAGS, commandOptions } from "../../box-flags.ts";
import { findBox } from "../../boxes.ts";
import { DETACH_FLAG, parseDetachKeys } from "../../foreground/detach-keys.ts";
import { attendExec } from "../../foreground/exec.ts";
import { Foreground } from "../../foreground/foreground.ts";
import { requireTerminal } from "../../foreground/terminal.ts";
import { gatewayCommand } from "../../gateway/commands.ts";
import { standard, warn } from "../../report.ts";
import { findWorkspace } from "./flags.ts";

const { interactive: _interactive, tty, ...FLAGS } = COMMAND_FLAGS;

export default gatewayCommand({
  summary: "Open a login shell in a workspace, or run a command there. It is started if need be",
  usage: "[NAME] [-- COMMAND…]",
  flags: {
    ...FLAGS,
    tty: { ...tty, help: "Give it a terminal. It has one anyway if stdin and stdout are one" },
    ...DETACH_FLAG,
  },
  operands: [0, 1],
  takesWords: true,
  async run(client, { flags, operands: [name], words }) {
    const hasTerminal = flags.tty || (!!process.stdin.isTTY && standard("stdout").isTTY);
    const options = commandOptions({ ...flags, interactive: true, tty: hasTerminal });
    const [keys, size] = [parseDetachKeys(flags["detach-keys"]), hasTerminal && requireTerminal(true)];
    const workspace = await findWorkspace(client, name);
    const runtime = Runtime.over(new RemoteBackend(client, warn));
    const box = await findBox(runtime, workspace.name);
    const { folder, shell, starter } = await surveyLogin(box, flags.user);
    const script = words.length > 0 ? [RUN_COMMAND, "sh", ...words] : [RUN_SHELL, "sh", shell];
    const how = { ...options, tty: size, cwd: options.cwd ?? folder, env: { SHELL: shell, ...options.env } };
    return attendExec(new Foreground(), box, [...starter, "-c", ...script], how, keys).finally(() => runtime.close());
  },
});
