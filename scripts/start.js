// npm start -- ARGS: sets the project up if need be, and runs `holdfast ARGS` as if it were installed.
import { createRequire } from "node:module";
import { delimiter } from "node:path";
import { build, installDependencies } from "./project.js";

installDependencies();
build();

// Undo what npm does for a script: it changes folder, and puts every node_modules/.bin above it on PATH.
if (process.env.npm_lifecycle_event === "start") {
  process.chdir(process.env.INIT_CWD ?? ".");
  const path = process.env.PATH.split(delimiter);
  process.env.PATH = path.slice(path.findIndex((folder) => folder.endsWith("node-gyp-bin")) + 1).join(delimiter);
}
createRequire(import.meta.url)("../entry/holdfast.cjs");
