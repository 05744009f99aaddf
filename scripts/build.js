// npm run build, and what npm runs before it packs the project or installs it from git.
import { build, buildKeeper, buildTypes, installDependencies } from "./project.js";

const packing = ["pack", "publish"].includes(process.env.npm_command);
// In any other `prepare`, npm is in the middle of installing them itself.
if (packing || !process.argv.includes("--prepare")) installDependencies();
build({ force: true });
buildTypes();

for (const arch of packing ? ["x64", "arm64"] : []) {
  if (!buildKeeper(arch)) console.error(`No C compiler for ${arch}: there, the keeper will be compiled on first use.`);
}
