// What a new box for the tools is made with.
import { resolve } from "node:path";
import type { CreateOptions } from "../../api/types.ts";
import { combined } from "../../box/additions.ts";
import { holdsHome, projectFolders } from "../../box/git/project-folders.ts";
import { gitOptions } from "../../box/git/settings.ts";
import { changeableSources } from "../../box/spec.ts";
import { invalid } from "../../support/failures.ts";
import { quoted, shortHash } from "../../support/text.ts";
import type { Plan } from "../plan.ts";
import { guarding, type OwnFiles } from "./guards.ts";

export const SESSION_LABEL = "holdfast.agent-session";
export const OPTIONS_LABEL = "holdfast.agent-options";

async function mountOptions(plan: Plan, given: CreateOptions, warn: (message: string) => void): Promise<CreateOptions> {
  const { workspace, review, sandbox, allowHome } = plan;
  if (workspace === "/" || (holdsHome(workspace) && !allowHome)) {
    throw invalid(
      `The workspace ${quoted(workspace)} holds your whole account: its keys, and the files that your shell runs. ` +
        "Give a project's folder with --workspace, or pass --allow-home.",
    );
  }
  const mode = review ? "review" : sandbox === "read-only" ? "ro" : "rw";
  const { sources, checkout } = projectFolders(workspace, warn);
  const placed: CreateOptions = { cwd: workspace, mounts: sources.map((source) => ({ source, target: source, mode })) };
  const untrusted = changeableSources(combined(given, placed));
  const guarded = mode === "rw" ? checkout : undefined;
  return combined(await gitOptions({ folder: workspace, guarded, untrusted, more: [] }), placed);
}

/** It differs if the box would. */
export function fingerprintOf({ box, workdir }: Plan): string {
  return shortHash(
    JSON.stringify({ box: box ?? {}, workdir }, (name, value) => (name === "value" ? undefined : value)),
  );
}

export async function boxOptions(
  plan: Plan,
  sessionId: string,
  own: OwnFiles,
  warn: (message: string) => void,
): Promise<CreateOptions> {
  const given = typeof plan.box === "object" ? plan.box : {};
  const placed = plan.workdir === undefined ? await mountOptions(plan, given, warn) : {};
  const labels = { [SESSION_LABEL]: sessionId, [OPTIONS_LABEL]: fingerprintOf(plan) };
  const options = combined(placed, given, { entrypoint: [], labels });
  const fixed = [...own.fixed, ...(typeof given.policy === "string" ? [resolve(given.policy)] : [])];
  return combined(options, guarding({ ...own, fixed }, options.mounts ?? []));
}
