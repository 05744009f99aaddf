// Puts a new box's options together, from its flags, the project's file and the folder that it is for.
import { posix } from "node:path";
import type { CreateOptions } from "../api/types.ts";
import { combined } from "../box/additions.ts";
import { gitOptions } from "../box/git/settings.ts";
import { changeableSources } from "../box/spec.ts";
import { type BoxFlags, boxOptions } from "./box-flags.ts";
import { githubAccess } from "./git/github.ts";
import { sshAgentOptions } from "./git/ssh.ts";
import { findHere } from "./here.ts";
import { commaSeparated } from "./network-flags.ts";
import { projectOptions } from "./project/options.ts";
import { trustedProject } from "./project/trust.ts";

export interface NewBox {
  options: CreateOptions;
  /** As --github names them. */
  repositories: string[];
}

export async function newBox(flags: BoxFlags, cmd: string[]): Promise<NewBox> {
  const given = boxOptions(flags, cmd);
  const project = flags["no-project-config"] ? undefined : await trustedProject();
  const here = flags.here || flags.review || project?.here ? findHere(flags["allow-home"]) : undefined;
  const mode = flags.review || project?.review ? "review" : "rw";
  const placed: CreateOptions = {
    cwd: here && posix.resolve(here.cwd, flags.workdir ?? "."),
    mounts: here?.folders.map((folder) => ({ ...folder, mode })),
  };
  const local = combined(given, placed);
  const options = project ? combined(await projectOptions(project, local), local) : local;

  const repositories = commaSeparated([...(project?.github ?? []), ...flags.github]);
  const untrusted = changeableSources(options);
  const github = githubAccess(repositories, { env: options.env ?? {}, untrusted });
  const guarded = mode === "rw" && !flags["writable-git"] ? here?.checkout : undefined;
  const folder = here?.folders[0]?.source ?? "/";
  const git =
    here || repositories.length > 0 ? await gitOptions({ folder, guarded, untrusted, more: github.settings }) : {};
  return { options: combined(git, options, github.options, flags["ssh-agent"] ? sshAgentOptions() : {}), repositories };
}
