import type { Place, View } from "../../shell/context.ts";

export function placeOf({ host, sandbox = "" }: Partial<View>): Place {
  return host === undefined ? { sandbox } : { host };
}
