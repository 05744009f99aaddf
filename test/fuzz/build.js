// Builds the keeper's own sources against a model of the kernel. Every function that they import, but for those that only
// compute, is renamed to `model_NAME`. So no input can run a program, send a signal or touch a file.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";

const KEEPER = join(import.meta.dirname, "../../keeper");
const HARNESS = join(import.meta.dirname, "keeper");
const SOURCES = {
  base: "util wire",
  serve: "attachment box connection linger loop modes oom process requests ring serve spawn stillness stream",
  network: "asks dns flows hurry names notices place programs supervision",
  limits: "cgroups grip proc usage",
  pod: "loans resolver",
  vm: "lanes monitor port referee",
};
const ONLY_COMPUTES =
  /^(mem(chr|cmp|cpy|move|set)|bcmp|str(chr|cmp|cpy|cspn|len|ncmp|nlen|rchr|spn|str)|(__isoc\d+_)?(strtou?ll?|sscanf)|v?snprintf|atoi|[hn]to[hn][ls]|inet_ntop|in6addr_loopback|sig(add|empty)set|gnu_dev_makedev|__errno_location|_GLOBAL_OFFSET_TABLE_|__(asan|ubsan|sanitizer|sancov|start_|stop_|stack_chk|llvm).*)$/;
// Their model does nothing, and succeeds. A call of any other that has none is a finding.
const DO_NOTHING =
  "closedir connect madvise machine_blame raise setitimer setsockopt shutdown sigaction signal sigprocmask sync tcsetattr unlockpt";
const FLAGS =
  "-std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -g -fno-pie -fsanitize=address,undefined -fno-sanitize-recover=all";

/** Returns the program, which is libFuzzer's if the compiler is clang, and otherwise keeper/replay.c. */
export function buildTargets(folder, compiler, extraFlags = []) {
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: "utf8" });
  const compile = (...args) => run(compiler, ...FLAGS.split(" "), ...extraFlags, ...args);
  const symbols = (...args) => run("nm", "--format=just-symbols", ...args).match(/\S+/g);
  const isGuided = compiler.startsWith("clang");

  const sources = Object.entries(SOURCES).flatMap(([part, names]) => names.split(" ").map((name) => [part, name]));
  const guidance = isGuided ? ["-O1", "-fsanitize=fuzzer-no-link"] : [];
  compile("-c", ...guidance, ...sources.map(([part, name]) => join(KEEPER, part, `${name}.c`)));
  run("ld", "-r", "-o", "keeper.o", ...sources.map(([, name]) => `${name}.o`));
  const imported = symbols("--undefined-only", "keeper.o").filter((name) => !ONLY_COMPUTES.test(name));
  const sections = ["data", "bss"].map((name) => `--rename-section=.${name}=keeper_${name}`);
  run("objcopy", ...sections, ...imported.map((name) => `--redefine-sym=${name}=model_${name}`), "keeper.o");

  const parts = fs.readdirSync(HARNESS).filter((name) => name.endsWith(".c") && !(isGuided && name === "replay.c"));
  compile("-c", "-O1", "-Wall", "-Wextra", "-Werror", ...parts.map((name) => join(HARNESS, name)));
  const objects = parts.map((name) => name.replace(/c$/, "o"));
  const modelled = symbols("--defined-only", ...objects);
  const standIns = imported
    .filter((name) => !modelled.includes(`model_${name}`))
    .map((name) => `-Wl,--defsym=model_${name}=${DO_NOTHING.split(" ").includes(name) ? "do_nothing" : "unmodelled"}`);
  compile("-no-pie", "-o", "targets", "keeper.o", ...objects, ...standIns, ...(isGuided ? ["-fsanitize=fuzzer"] : []));
  return join(folder, "targets");
}
