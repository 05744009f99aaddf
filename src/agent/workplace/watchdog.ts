// Ends what a run has started on this machine, when the run ends, even by SIGKILL.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { ignore, within } from "../../support/async.ts";
import { searchPath } from "../../support/programs.ts";
import { SWEEP, SWEEP_PATIENCE_MS } from "./workplace.ts";

// Its stdin ends when this process does.
const SCRIPT = `read -r nothing; ${SWEEP}; [ -z "$2" ] || rm -rf -- "$2"`;

/** For the agent's own helpers. The system's programs come first, since PATH may lead into the workspace. */
export function helperEnvironment(): NodeJS.ProcessEnv {
  return { PATH: ["/usr/bin", "/bin", ...searchPath()].join(":") };
}

/** It kills the processes whose RUN_VARIABLE is `mark`, and deletes `folder`. Returns the way to have that done now. */
export function startWatchdog(mark: string, folder = ""): () => Promise<void> {
  const watchdog = spawn("/bin/sh", ["-c", SCRIPT, "holdfast-watchdog", mark, folder], {
    cwd: "/",
    env: helperEnvironment(),
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const gone = once(watchdog, "exit").catch(ignore);
  watchdog.stdin?.on("error", ignore);
  return async () => {
    watchdog.stdin?.end();
    await within(SWEEP_PATIENCE_MS, gone);
    watchdog.unref();
  };
}
