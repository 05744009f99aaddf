// The flags that say where a terminal or a repository is.
import type { PlaceView } from "../../api/operations/all.ts";
import { invalid } from "../../support/failures.ts";
import type { Values } from "../command.ts";

export const PLACE_FLAGS = {
  host: { value: "NAME", help: "On this host" },
  box: { value: "NAME", help: "In this sandbox or workspace" },
} as const;

export interface Where {
  host?: string | undefined;
  sandbox?: string | undefined;
}

/** For a list, which with neither flag is of every place. */
export function placeIfAny({ host, box }: Values<typeof PLACE_FLAGS>): Where {
  if (host !== undefined && box !== undefined) throw invalid("Give --host or --box, and not both.");
  return { host, sandbox: box };
}

export function placeIn(flags: Values<typeof PLACE_FLAGS>): Where {
  if ((flags.host ?? flags.box) !== undefined) return placeIfAny(flags);
  throw invalid("Say where: --host NAME, or --box NAME for a sandbox or a workspace. `holdfast host ls` lists hosts.");
}

export function whereIs({ kind, id, name }: PlaceView): Where {
  return kind === "host" ? { host: id } : { sandbox: kind === "workspace" ? name : id };
}

export function describePlace({ kind, name }: PlaceView): string {
  return `${kind} ${name}`;
}
