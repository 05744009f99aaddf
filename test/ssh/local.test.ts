import { openCli } from "../support/programs.ts";
import { sshCases } from "./cases.ts";

sshCases(() => ({ cli: openCli() }));
