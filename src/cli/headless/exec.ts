// `holdfast agent exec`: one run, from its flags to its exit status.
import { once } from "node:events";
import { maskFor, type SecretMask } from "../../agent/mask.ts";
import { MAX_PROMPT_BYTES } from "../../agent/plan.ts";
import { runAgent } from "../../agent/run.ts";
import type { AgentOptions, AgentResult } from "../../api/agent.ts";
import type { BoxInfo } from "../../api/types.ts";
import type { Box } from "../../box/box.ts";
import { abortable, ignore } from "../../support/async.ts";
import { errorMessage, invalid } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { formatSize } from "../../support/sizes.ts";
import { decodeProse, shellWord } from "../../support/text.ts";
import { reportDenials } from "../denials.ts";
import { reportRisksInMounts } from "../host-risks/report.ts";
import { withProgress } from "../progress.ts";
import { standard, warn } from "../report.ts";
import { type Display, type Launched, remarkOnLeavings } from "./display.ts";
import type { AgentFlags, Format, Launch } from "./flags.ts";
import { type Configured, configure } from "./options.ts";
import { preparePatchFile, writePatchFile } from "./own-files.ts";
import { StreamDisplay } from "./stream-json.ts";
import { SummaryDisplay } from "./summary.ts";
import { TextDisplay } from "./text.ts";

/** EX_TEMPFAIL: the same launch may well work later. */
const TEMPORARY_FAILURE = 75;
const DISPLAYS: Record<Format, new (launched: Launched) => Display> = {
  text: TextDisplay,
  "stream-json": StreamDisplay,
  json: SummaryDisplay,
};
/** Left out of the command that resumes a run: these may hold secrets, or are said another way. */
const NOT_REPEATED = ["api-key", "env", "resume", "session-id", "continue", "cd", "yolo"];

async function readPrompt(): Promise<string> {
  if (process.stdin.isTTY) throw invalid("A prompt of - is read from stdin, which is a terminal. Pipe the prompt in.");
  const prompt = new Gathered();
  for await (const chunk of process.stdin) {
    prompt.add(chunk);
    if (prompt.length > MAX_PROMPT_BYTES)
      throw invalid(`The prompt is over ${formatSize(MAX_PROMPT_BYTES)}. Put the text in a file.`);
  }
  return decodeProse(prompt.bytes);
}

function withPatchWritten(
  result: AgentResult,
  path: string | undefined,
  { untrusted, options }: Configured,
): AgentResult {
  try {
    if (path !== undefined && result.patch) writePatchFile(path, result.patch, untrusted);
    return result;
  } catch (error) {
    const copy = result.box ? `the box ${result.box}` : `${options.stateFolder}/sessions/${result.sessionId}`;
    const message = `${errorMessage(error)} Any changes are in ${copy}.`;
    return {
      ...result,
      status: "failed",
      reason: "infrastructure_error",
      error: { category: "state", message },
      patch: null,
    };
  }
}

function commandOf(flags: AgentFlags): string {
  const words = Object.entries(flags).flatMap(([name, given]) =>
    [NOT_REPEATED.includes(name) ? [] : (given ?? [])].flat().flatMap((value) => {
      if (typeof value === "string") return [`--${name}`, shellWord(value)];
      return value ? `--${name}` : [];
    }),
  );
  return ["holdfast agent exec", ...words].join(" ");
}

function describeLaunch({ flags }: Launch, options: AgentOptions, workspace: string, mask: SecretMask): Launched {
  const { endpoint, prompt = "", mode, review, workdir, box } = options;
  return mask.data({
    provider: endpoint.name ?? "",
    model: endpoint.model,
    prompt,
    workspace: workdir ?? workspace,
    hasTools: mode !== "no-tools",
    isAuto: mode === "auto",
    sandbox: flags.sandbox,
    patchFile: flags["patch-out"],
    keepsBox: typeof box === "string" ? undefined : review ? "review" : "image",
    command: commandOf(flags),
  });
}

/** `onMask` is told how to mask whatever else may be printed. Resolves to the exit status, unless a signal decides that. */
export async function exec(launch: Launch, signal: AbortSignal, onMask: (mask: SecretMask) => void): Promise<number> {
  const { flags, format } = launch;
  const configured = await configure(launch, warn);
  const mask = maskFor(configured.options.endpoint);
  onMask(mask);
  if (flags["patch-out"] !== undefined) preparePatchFile(flags["patch-out"], !!launch.resume, configured.untrusted);
  const prompt = launch.prompt === "-" ? await abortable(readPrompt(), signal) : launch.prompt;
  const options = { ...configured.options, prompt, signal };
  const launched = describeLaunch(launch, options, configured.workspace, mask);
  const display = new DISPLAYS[format](launched);

  const stdout = standard("stdout");
  let draining: Promise<unknown> | undefined;
  const onEvent: AgentOptions["onEvent"] = (event) => {
    display.show(event);
    if (!stdout.writableNeedDrain) return undefined;
    draining ??= once(stdout, "drain")
      .then(ignore, ignore)
      .finally(() => (draining = undefined));
    return draining;
  };
  const since = new Date();
  let used: BoxInfo | undefined;
  const onLeave = async (box: Box) => {
    used = await box.info();
    await reportDenials(box, flags.box === undefined ? {} : { since });
  };
  const extras = { ownFiles: configured.ownFiles, onLeave };
  const ran = await withProgress((onProgress) => runAgent({ ...options, onEvent, onProgress }, extras));

  const result = withPatchWritten(ran, flags["patch-out"], configured);
  display.end(result);
  remarkOnLeavings(result, launched);
  if (used && result.toolCalls > 0) reportRisksInMounts({ ...used, startedAt: since.toISOString() });
  if (!result.error) return 0;
  const isTemporary = options.mode !== "no-tools" && ["network", "timeout"].includes(result.error.category);
  return isTemporary ? TEMPORARY_FAILURE : 1;
}
