// What a new box for the tools is made with.
import { existsSync } from "node:fs";
import type { CreateOptions } from "../../api/types.ts";
import { combined } from "../../box/additions.ts";
import { holdsHome, projectFolders } from "../../box/git/project-folders.ts";
import { gitOptions } from "../../box/git/settings.ts";
import { changeableSources } from "../../box/spec.ts";
import { invalid } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { Plan } from "../plan.ts";

export const SESSION_LABEL = "holdfast.agent-session";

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

/** `secret` are paths of the host that the box must neither read nor change, in whichever mount they turn up. */
export async function boxOptions(
  plan: Plan,
  sessionId: string,
  secret: readonly string[],
  warn: (message: string) => void,
): Promise<CreateOptions> {
  const given = typeof plan.box === "object" ? plan.box : {};
  const placed = plan.workdir === undefined ? await mountOptions(plan, given, warn) : {};
  const options = combined(placed, given, { entrypoint: [], labels: { [SESSION_LABEL]: sessionId } });
  const sources = options.mounts?.flatMap((mount) => ("source" in mount ? realPath(mount.source) : [])) ?? [];
  const isMounted = (path: string) => sources.some((source) => isWithin(path, source));
  const hide = secret.flatMap((path) => (existsSync(path) ? ([path, realPath(path)].find(isMounted) ?? []) : []));
  return combined(options, { hide });
}
