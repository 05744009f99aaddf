// Fills .cache while `npm test` installs and builds. That asks for each part again, and tells of any that is missing.
import { provideDebian, provideKernel } from "./debian.js";
import { provideKubernetes } from "./kubernetes.js";

provideDebian();
if (process.arch === "x64") provideKernel();
provideKubernetes();
