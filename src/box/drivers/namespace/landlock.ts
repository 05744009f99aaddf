// A policy's paths, as the keeper takes them, and what it means when it falls short of them.
import type { StepFailed } from "../../../keeper/program.ts";
import { describeErrno } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";
import type { Restrictions } from "../../network/spec.ts";
import { PathFlag, type PlannedPath } from "./blueprint.ts";

export function plannedPaths(restrictions: Restrictions | null): PlannedPath[] {
  return (restrictions?.paths ?? []).map(({ path, access, make, optional }) => ({
    path,
    flags: (access === "write" ? PathFlag.write : 0) | (make ? PathFlag.make : 0) | (optional ? PathFlag.optional : 0),
  }));
}

/** Undefined for a step that is not about those paths. */
export function explainShortfall({ step, errno }: StepFailed, restrictions: Restrictions | null): string | undefined {
  const { name, text } = describeErrno(errno);
  const strict = "The policy says hard_requirement";
  if (step.startsWith("use Landlock")) {
    const fix = "Use a kernel that has `landlock` in its `lsm=` list";
    return restrictions?.required
      ? `This kernel has no Landlock (${name}). ${strict}. ${fix}, or say best_effort.`
      : `This kernel has no Landlock (${name}), so filesystem_policy is NOT enforced. ${fix}.`;
  }
  const path = restrictions?.paths[Number(/^open the policy's path (\d+)$/.exec(step)?.[1])]?.path;
  if (path === undefined) return undefined;
  const [problem, fix] =
    name === "ELOOP"
      ? ["is reached through a symbolic link", "List where that leads"]
      : [`cannot be opened in the box: ${text}`, "Mount it"];
  const outcome = restrictions?.required ? `${strict}. ${fix}, or leave it out.` : "It is left out.";
  return `filesystem_policy lists ${quoted(path)}, which ${problem}. ${outcome}`;
}
