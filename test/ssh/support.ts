import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect } from "vitest";
import { tempFolder } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { textOf } from "../support/streams.ts";

/** Creates the box "dev", and sets OpenSSH up to reach it. `env` is for ssh, which is not told of the CLI's home. */
export async function reachBox({ cli, env = {} }, ...flags) {
  expect(await cli("create --name dev", flags)).toMatchObject({ status: 0 });
  const folder = tempFolder();
  const config = join(folder, "config");
  const printed = await cli("ssh-config dev");
  expect(printed).toMatchObject({ status: 0, stderr: "" });
  fs.writeFileSync(config, `${printed.stdout}Host *\n  IdentityFile none\n  BatchMode yes\n`);

  const variables = { HOME: folder, SHELL: "/bin/sh", SSH_AUTH_SOCK: "", HOLDFAST_HOME: undefined, ...env };
  const begin = (words, options = {}) =>
    start(words, { cwd: folder, ...options, env: { ...variables, ...options.env } });
  const ssh = (words, options?) => begin(["ssh", "-F", config, ...words], options);
  return {
    cli,
    folder,
    config,
    begin,
    ssh,
    run: (command, options?) => ssh(["dev", command], options).done,
    /** A shell of the host's, in the folder that holds `config`. */
    shell: (script) => begin(["bash", "-ec", script]).done,
    /** Starts a shared connection. The function that it gives runs ssh through that. */
    async share(...words) {
      const master = ssh(["-MN", "-S", "control", ...words, "dev"], { input: null });
      await expect.poll(() => fs.existsSync(join(folder, "control"))).toBe(true);
      return Object.assign((more, options?) => ssh(["-S", "control", ...more], options), { master });
    },
  };
}

/** Sends all of the text, half-closes, and gives the answer. */
export function ask(where, text) {
  return textOf(connect({ ...where, allowHalfOpen: true }).end(text));
}

/** A server that says, once its client has finished, how much it was sent. */
export function counter(socket) {
  let bytes = 0;
  socket.on("data", (chunk) => (bytes += chunk.length)).on("end", () => socket.end(`${bytes} bytes`));
}
