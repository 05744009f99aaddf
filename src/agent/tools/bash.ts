import { ignore } from "../../support/async.ts";
import { formatSize } from "../../support/sizes.ts";

import { type Command, type Ending, runCommand } from "../workplace/workplace.ts";
import { Log, LongOutput, maskingDecoder } from "./output.ts";
import { badInput, defineTool, type Outcome, type Tool, type ToolContext, ToolError } from "./tool.ts";

const DEFAULT_TIMEOUT_SECONDS = 120;
const MAX_TIMEOUT_SECONDS = 24 * 3600;
// Linux takes 128 KiB in one argument.
const MAX_COMMAND_BYTES = 120 * 1024;
const MAX_IN_BACKGROUND = 64;

type Job = Omit<Command, "onOutput">;

function describeEnding({ exitCode, signal, timedOut, oom }: Ending): string {
  if (timedOut) return "Timed out, and was killed";
  if (oom) return "Ran out of memory, and was killed";
  return signal ? `Killed by ${signal} (exit code ${exitCode})` : `Exit code ${exitCode}`;
}

async function inForeground(job: Job, seconds: number, context: ToolContext): Promise<Outcome> {
  const { place, signal } = context;
  const output = new LongOutput(context);
  const ending = await runCommand(place, { ...job, onOutput: output.add }, signal).catch(async (error) => {
    await output.finish();
    throw error;
  });
  const outcome = { ...(await output.finish()), exitCode: ending.exitCode };
  if (ending.exitCode === 0 && !signal.aborted) return { ...outcome, output: outcome.output || "[No output]" };

  const failure = (error: Outcome["error"], remark: string): Outcome => {
    const before = outcome.output === "" || outcome.output.endsWith("\n") ? outcome.output : `${outcome.output}\n`;
    return { ...outcome, error, output: `${before}[${remark}]` };
  };
  if (signal.aborted) return failure("cancelled", "The run was stopped, and this command with it");
  if (!ending.timedOut) return failure("tool_reported_failure", describeEnding(ending));
  return failure("timeout", `The command timed out after ${seconds} s. Give a longer timeout, or set background`);
}

export function bashTool(): Tool {
  let inBackground = 0;

  async function startInBackground(job: Job, { place, mask, signal }: ToolContext): Promise<Outcome> {
    if (inBackground >= MAX_IN_BACKGROUND) {
      throw new ToolError("execution_failed", `${MAX_IN_BACKGROUND} commands are in the background. Stop some first.`);
    }
    const [log, decode] = [new Log(place, signal), maskingDecoder(mask)];
    const { path } = log;
    // The log is opened only at its first byte.
    await place.files.write(path, "");
    const running = await place.start({ ...job, onOutput: (bytes) => log.add(Buffer.from(decode(bytes))) });
    inBackground++;
    void running.ended
      .then((ending) => `${decode()}\n[${describeEnding(ending)}]\n`, ignore)
      .then((lastWords) => {
        inBackground--;
        return log.close(lastWords ?? "");
      });
    const pid = await running.pid();
    const state = pid ? `It runs in the background, and \`kill -- -${pid}\` stops it.` : "It has ended already.";
    return { output: `${state} Its output, and at the end its exit code, go to ${path}`, artifact: path };
  }

  return defineTool({
    name: "bash",
    effect: "runs",
    description:
      "Runs a shell command in the working folder, with no input, and gives its output. Each call is a new shell, so " +
      "`cd` and variables do not carry over. Of a long output you get both ends, and a file with the whole.",
    fields: {
      command: { type: "string" },
      timeout: {
        type: "number",
        minimum: 0,
        optional: true,
        description: `Seconds until it is killed. Default: ${DEFAULT_TIMEOUT_SECONDS}, or none in the background.`,
      },
      background: {
        type: "boolean",
        optional: true,
        description: "Returns at once, with the name of a log file. For servers and long jobs.",
      },
    },
    ignored: ["sandbox_permissions", "justification"],
    async run({ command, timeout, background }, context) {
      if (command.trim() === "" || command.includes("\0")) throw badInput("command is empty, or has a NUL in it.");
      if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
        throw badInput(`command is over ${formatSize(MAX_COMMAND_BYTES)}. Write it to a file, and run that.`);
      }
      const seconds = Math.min(timeout || DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS);
      const job: Job = {
        // One pipe keeps the order of the two streams. On the same line, it keeps the line numbers in errors too.
        argv: [context.place.shell, "-c", `exec 2>&1; ${command}`],
        timeoutMs: background && !timeout ? undefined : Math.ceil(seconds * 1000),
      };
      return background ? startInBackground(job, context) : inForeground(job, seconds, context);
    },
  });
}
