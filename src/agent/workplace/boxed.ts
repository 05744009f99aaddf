// The tools in a box.
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import type { BoxInfo } from "../../api/types.ts";
import type { Box } from "../../box/box.ts";
import { ranOutOfMemory } from "../../keeper/process.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { RunFailure } from "../failure.ts";
import type { Command, Leavings, Running, Workplace } from "./workplace.ts";
import { RUN_VARIABLE, UNATTENDED } from "./workplace.ts";

const PROBE = '[ -d "$1" ] || exit 3; command -v bash || echo sh';
const NO_FOLDER = 3;
const MAX_HOSTS_TOLD = 30;

export interface Tenancy {
  box: Box;
  /** Default: the box's own. */
  workdir: string | undefined;
  sessionId: string;
  env: Record<string, string>;
  /** Whether all of the box's own files are a copy that was made for this session. */
  isOwn: boolean;
  leave(): Promise<Leavings>;
}

function networkRemark({ network }: BoxInfo): string {
  if (network?.allowInternet) return "It can reach the internet.";
  if (network?.policy) return "It can reach only the hosts that its policy allows. Any other connection is refused.";
  const hosts = network?.allow.slice(0, MAX_HOSTS_TOLD) ?? [];
  if (hosts.length > 0) return `It can reach only some hosts, among them ${hosts.join(", ")}.`;
  return "It has no network, so nothing can be downloaded or installed.";
}

/** A box that has gone would fail every call, and the model would go on trying. */
function fatal(error: unknown): never {
  if (errorCode(error) === "limit_exceeded") throw error;
  throw new RunFailure("infrastructure_error", "state", errorMessage(error));
}

/** Boots the box if need be. */
export async function enterBox(tenancy: Tenancy, signal: AbortSignal): Promise<Workplace> {
  const { box, workdir, sessionId, isOwn, leave } = tenancy;
  const probe = await box.run(["sh", "-c", PROBE, "sh", workdir ?? "."], { signal, maxOutputBytes: 4096 });
  const info = await box.info();
  const folder = posix.resolve(info.cwd, workdir ?? ".");
  if (probe.exitCode === NO_FOLDER) {
    throw new HoldfastError("not_found", `The box has no folder ${quoted(folder)}. Check the image and --workdir.`);
  }
  if (probe.exitCode !== 0) {
    const said = quoted(probe.stderr.trim());
    throw new HoldfastError(
      "unsupported",
      `The tools need \`sh\`, and the box cannot run it: ${said}. Use an image that has it.`,
    );
  }

  // `git status` would rewrite the index, and a review would then seem to hold work.
  const env = { ...UNATTENDED, GIT_OPTIONAL_LOCKS: "0", ...tenancy.env, [RUN_VARIABLE]: sessionId };
  const start = async ({ argv, input, timeoutMs, onOutput }: Command): Promise<Running> => {
    const process = await box.exec(argv, { cwd: folder, env, timeoutMs, stdin: !!input }).catch(fatal);
    if (input) process.stdin.on("error", ignore).end(input);
    const read = (name: "stdout" | "stderr") =>
      new Promise((resolve, reject) => process[name].on("data", onOutput).on("end", resolve).on("error", reject));
    return {
      ended: Promise.all([read("stdout"), read("stderr"), process.wait()]).then(
        ([, , exit]) => ({ ...exit, oom: ranOutOfMemory(process) }),
        fatal,
      ),
      kill: (name) => process.kill(name),
      pid: async () => (await box.processes()).find(({ id }) => id === process.id)?.pid,
    };
  };
  const mode = info.mounts.findLast(({ target }) => isWithin(folder, target))?.mode;
  return {
    folder,
    scratch: `/tmp/holdfast-agent-${sessionId}`,
    shell: probe.stdout.trim(),
    isBoxed: true,
    isCopy: mode === "review" || (!mode && isOwn),
    remarks: [
      `Commands run in a sandbox. ${networkRemark(info)}`,
      ...(mode === "ro" ? ["The working folder is read-only. /tmp can be written to."] : []),
    ],
    files: box.files,
    start,
    close: leave,
  };
}
