// fetch.js PART: fetches it while `npm test` builds. That asks for each part again, and tells of any that is missing.
import { provideDebian, provideKernel } from "./debian.js";
import { provideKubernetes } from "./kubernetes.js";
import { installPrograms } from "./project.js";

const PARTS = {
  programs: installPrograms,
  debian() {
    provideDebian();
    if (process.arch === "x64") provideKernel();
  },
  kubernetes: provideKubernetes,
};

PARTS[process.argv[2]]();
