// Keeps what is slow to make in .cache/cluster.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../../scripts/project.js";

export const CACHE = join(ROOT, ".cache/cluster");

/** Returns the file's path. Unless it was last made from the same `recipe`, `make(path, scratch)` writes it anew. */
export function cached(name, recipe, make) {
  const [path, stamp] = [join(CACHE, name), join(CACHE, `${name}.recipe`)];
  const hash = createHash("sha256").update(JSON.stringify(recipe)).digest("hex");
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === hash) return path;

  console.error(`Making ${path}`);
  const scratch = join(CACHE, "scratch");
  for (const old of [stamp, path, scratch]) fs.rmSync(old, { recursive: true, force: true });
  fs.mkdirSync(scratch, { recursive: true });
  make(path, scratch);
  fs.rmSync(scratch, { recursive: true });
  fs.writeFileSync(stamp, hash);
  return path;
}
