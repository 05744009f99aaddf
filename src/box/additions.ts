// A box's options come from several places: a project's file, flags, git, an agent's profile.

import type { CreateOptions } from "../api/types.ts";
import { isFields } from "../support/json.ts";

/** Lists add up, and so do maps, key by key. Of anything else, the last that is given wins. */
export function combined<T extends object = CreateOptions>(...parts: NoInfer<T>[]): T {
  const whole: Record<string, unknown> = {};
  for (const [name, value] of parts.flatMap((part) => Object.entries(part))) {
    const before = whole[name];
    if (Array.isArray(before) && Array.isArray(value)) whole[name] = [...before, ...value];
    else if (isFields(before) && isFields(value)) whole[name] = { ...before, ...value };
    else if (value !== undefined) whole[name] = value;
  }
  return whole as T;
}
