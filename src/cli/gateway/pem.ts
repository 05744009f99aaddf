import { explained } from "../../support/failures.ts";
import { readBounded } from "../../support/files.ts";
import { quoted } from "../../support/text.ts";

const MAX_PEM_BYTES = 1024 * 1024;

export function readPem(path: string): Buffer {
  try {
    return readBounded(path, MAX_PEM_BYTES);
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
}
