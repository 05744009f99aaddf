import { sharedGateway } from "../gateway/rig.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";

const PROFILE = "PS1='$ '; unset PROMPT_COMMAND HISTFILE";

/** A gateway whose shells on the host "local" have a plain prompt. */
export function sharedShellGateway() {
  return sharedGateway((atEnd) => ({
    env: { HOME: writeFiles(tempFolder("", atEnd), { ".bash_profile": PROFILE }), SHELL: "/bin/bash" },
  }));
}

export async function listed(caller) {
  return (await caller.call("terminals.list")).items;
}

export function button(within, name) {
  return within.getByRole("button", { name, exact: true });
}
