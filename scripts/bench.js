// npm run bench [-- CASE…]: measures as this user, and as an ordinary user too if this is root.
import { build, installDependencies, run } from "./project.js";
import { isRoot, ordinaryUser, providePackages } from "./system.js";

installDependencies();
const missing = providePackages(["cc", "musl-gcc", "bwrap"]).filter((name) => name !== "musl-tools");
if (missing.length > 0) {
  console.error(`The benchmarks need: sudo apt-get install ${missing.join(" ")}`);
  process.exit(1);
}
build();

const args = ["bench/main.js", ...process.argv.slice(2)];
run(process.execPath, args, { stdio: "inherit" });
if (isRoot) {
  const { node, options } = ordinaryUser();
  run(node, args, { ...options, stdio: "inherit" });
}
