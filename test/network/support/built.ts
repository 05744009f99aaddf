import { execFile } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { tempFolder } from "../../support/machine.ts";

/** Compiles a program of this folder, static, and returns its path. */
export async function built(source, compiler = "cc") {
  const [input, output] = [join(import.meta.dirname, source), join(tempFolder(), "program")];
  const args = compiler === "go" ? ["build", "-o", output, input] : ["-static", "-o", output, input];
  const env = { ...process.env, CGO_ENABLED: "0", GOCACHE: join(tmpdir(), `holdfast-go-${process.geteuid()}`) };
  await promisify(execFile)(compiler, args, { env });
  return output;
}
