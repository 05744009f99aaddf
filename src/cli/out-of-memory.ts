import type { Process } from "../api/types.ts";
import { ranOutOfMemory } from "../keeper/process.ts";
import { notice } from "./report.ts";

/** For a process that has ended. Its exit status alone would not tell this from any other kill. */
export function reportOom(process: Process): void {
  if (ranOutOfMemory(process)) notice("killed: the box ran out of memory. Create it with a higher --memory.");
}
