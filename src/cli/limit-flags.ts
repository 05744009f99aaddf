// The flags that limit a box.
import type { Limits } from "../api/limits.ts";
import type { Values } from "./command.ts";

export const LIMIT_FLAGS = {
  disk: { value: "SIZE", help: "Limit what the box writes, such as 10g" },
} as const;

export function limitOptions(flags: Values<typeof LIMIT_FLAGS>): Limits {
  return { disk: flags.disk };
}
