// Commands and terminals. The SDK knows each by its pid in the box, which the keeper's list leads back from.
import { z } from "zod";
import { HoldfastError } from "../../../api/errors.ts";
import type { ProcessInfo, TerminalSize } from "../../../api/types.ts";
import * as check from "../../../box/check.ts";
import { execCommand } from "../../../box/commands.ts";
import { ANSWER_PATIENCE_MS } from "../../../box/lookout.ts";
import { KeeperProcess, type ProcessRequest } from "../../../keeper/process.ts";
import { MAIN_PROCESS_ID, Pacing } from "../../../keeper/protocol.ts";
import { within } from "../../../support/async.ts";
import { errorCode, invalid } from "../../../support/failures.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { quoted, randomId } from "../../../support/text.ts";
import { Allowance } from "../../access/allowance.ts";
import { SandboxGone } from "../failures.ts";
import { BASH } from "../user.ts";
import { Listeners } from "./listeners.ts";
import type { Method, Stream } from "./method.ts";
import type { Rpc } from "./rpc.ts";
import type { Visit } from "./visit.ts";

// A keeper has only the start of a command's words. The rest may hold secrets, and so is kept in memory alone.
const MAX_CONFIGS = 4096;
const MAX_CONFIG_CHARACTERS = 16 * 1024;
// For each holder. Input waits here for as long as its command does not read it.
const MAX_HELD_CHARACTERS = 64 * 1024 * 1024;
// It is a part of the process's id, so that any gateway can find it.
const TAG = /^[ -~]{0,48}$/;
const BASH_OR_SH = ["/bin/sh", "-c", `[ -x ${BASH} ] && exec ${BASH} "$@"; exec /bin/sh "$@"`, "sh"];

const side = z.int().min(1).max(0xffff);
const terminal = z.object({ size: z.object({ cols: side, rows: side }) });
const selector = z.object({ pid: z.int().optional(), tag: z.string().optional() });
const bytes = z
  .string()
  .regex(/^[\w+/=-]*$/, "must be base64")
  .optional();
const input = z.object({ stdin: bytes, pty: bytes });
const config = z.object({
  cmd: z.string(),
  args: z.array(z.string()).default([]),
  envs: z.record(z.string(), z.string()).default({}),
  cwd: z.string().optional(),
});

const SELECTED = z.object({ process: selector });
const START = z.object({
  process: config,
  pty: terminal.optional(),
  tag: z.string().regex(TAG, "must be at most 48 characters of ASCII").optional(),
  stdin: z.boolean().default(true),
});
const SIGNALS = { SIGNAL_SIGKILL: "SIGKILL", SIGNAL_SIGTERM: "SIGTERM" } as const;
const SIGNAL = SELECTED.extend({ signal: z.enum(["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"]) });
const INPUT = SELECTED.extend({ input });
const UPDATE = SELECTED.extend({ pty: terminal });
const STREAMED_INPUT = z.object({ start: SELECTED.optional(), data: z.object({ input }).optional() });

type Config = z.output<typeof config>;
type Selector = z.output<typeof selector>;

function tagOf({ id }: ProcessInfo): string | undefined {
  return /:(.+)/.exec(id)?.[1];
}

async function running({ route, sandbox }: Visit): Promise<ProcessInfo[]> {
  const keeper = await route.connect();
  if (!keeper) throw new SandboxGone(sandbox.row.id);
  const all = await within(ANSWER_PATIENCE_MS, keeper.processes());
  if (!all) throw new HoldfastError("unavailable", "The sandbox's keeper does not answer. Try again.");
  return all.filter(({ id }) => id !== MAIN_PROCESS_ID);
}

async function find(visit: Visit, { pid, tag }: Selector): Promise<ProcessInfo> {
  if (pid === undefined && !tag) throw invalid("A process is chosen by its pid or its tag. Give one.");
  const found = (await running(visit)).find((each) => (tag ? tagOf(each) === tag : each.pid === pid));
  if (found) return found;
  const which = tag ? `the tag ${quoted(tag)}` : `the pid ${pid}`;
  throw new HoldfastError("not_found", `No command with ${which} is running. commands.list() lists those that are.`);
}

/** It is let go of with the call, and runs on. */
async function open(visit: Visit, request: ProcessRequest): Promise<KeeperProcess> {
  const process = new KeeperProcess(visit.route, request);
  visit.atEnd(() => process.detach());
  if (await process.opened) return process;
  throw new SandboxGone(visit.sandbox.row.id);
}

/** For a call that reads none of its output, and must not hold that up. */
async function reach(visit: Visit, { id }: ProcessInfo): Promise<KeeperProcess> {
  const process = await open(visit, { id, pacing: Pacing.following, fromNow: true, keeps: true });
  for (const stream of [process.stdout, process.stderr]) stream.destroy();
  return process;
}

async function deliver(process: KeeperProcess, { stdin, pty }: z.output<typeof input>): Promise<void> {
  await process.stdin.deliver(Buffer.from(stdin ?? pty ?? "", "base64")).catch((error) => {
    if (errorCode(error) !== "closed") throw error;
    throw new HoldfastError(
      "conflict",
      "The command's stdin is closed. Start it with `stdin: true`, and keep it open.",
    );
  });
}

/** E2B refuses a folder that is not there, where a keeper would start the command and have it fail. */
async function workingFolder(visit: Visit, wanted: string | undefined): Promise<string> {
  const path = visit.resolve(wanted ?? "");
  if (path === visit.spec.cwd) return path;
  const session = visit.openFiles();
  const entry = await session.stat({ path }).catch((error) => {
    if (errorCode(error) !== "not_found") throw error;
  });
  session.close();
  if (entry?.type === "directory") return path;
  // A user may have no home.
  if (!wanted) return "/";
  throw invalid(`The working folder ${quoted(path)} does not exist. Make it first.`);
}

function environmentOf({ user, sandbox, spec }: Visit, { envs }: Config): Record<string, string> {
  const account = { HOME: user.home, USER: user.name, LOGNAME: user.name };
  const marks = { E2B_SANDBOX: "true", E2B_SANDBOX_ID: sandbox.row.id, E2B_TEMPLATE_ID: sandbox.template };
  return { ...account, ...marks, ...spec.env, ...check.pairs(envs, "envs") };
}

async function closeStdin(visit: Visit, rpc: Rpc): Promise<object> {
  const found = await find(visit, (await rpc.read(SELECTED)).process);
  if (found.tty) throw invalid("A terminal's input cannot be closed. Send it Ctrl-D, which is the byte 4.");
  const { stdin } = await reach(visit, found);
  await new Promise((resolve) => stdin.end(resolve));
  return {};
}

async function resize(visit: Visit, rpc: Rpc): Promise<object> {
  const { process, pty } = await rpc.read(UPDATE);
  const found = await find(visit, process);
  if (!found.tty) throw invalid("That command has no terminal to resize.");
  await (await reach(visit, found)).resize(pty.size.cols, pty.size.rows);
  return {};
}

async function sendSignal(visit: Visit, rpc: Rpc): Promise<object> {
  const asked = await rpc.read(SIGNAL);
  const [found, signal] = [await find(visit, asked.process), SIGNALS[asked.signal]];
  await visit.audit({ process: found.id, signal });
  const process = await reach(visit, found);
  await process.kill(signal);
  // So that its pid is gone when the kill returns.
  if (signal === "SIGKILL") await within(ANSWER_PATIENCE_MS, process.wait());
  return {};
}

export class Processes {
  readonly #configs = new RecentMap<string, Config>(MAX_CONFIGS);
  readonly #listeners = new Listeners();
  readonly #messages = new Allowance(MAX_HELD_CHARACTERS);

  /** As on a connection to a keeper, input and sizes are not audited. */
  readonly methods: Record<string, Method> = {
    Start: ["commands.start", (visit, rpc) => this.#start(visit, rpc)],
    Connect: ["commands.output", (visit, rpc) => this.#connect(visit, rpc)],
    List: ["commands.list", (visit) => this.#list(visit)],
    SendSignal: ["commands.signal", sendSignal],
    SendInput: ["keeper.connect", (visit, rpc) => this.#sendInput(visit, rpc)],
    StreamInput: ["keeper.connect", (visit, rpc) => this.#streamInput(visit, rpc)],
    CloseStdin: ["keeper.connect", closeStdin],
    Update: ["keeper.connect", resize],
  };

  async #start(visit: Visit, rpc: Rpc): Promise<Stream> {
    const { process: asked, pty, tag, stdin } = await rpc.readFramed(START);
    const [{ user, spec, sandbox, call }, length] = [visit, this.#holdFor(visit)(asked)];
    const program = asked.cmd === BASH && sandbox.terms.lacksBash ? BASH_OR_SH : [asked.cmd];
    const [argv, env] = [check.command([...program, ...asked.args]), environmentOf(visit, asked)];
    const [cwd, id] = [await workingFolder(visit, asked.cwd), tag ? `${randomId()}:${tag}` : randomId()];
    const tty: TerminalSize | null = pty?.size ?? null;
    await visit.audit({ process: id, program: asked.cmd, uid: user.uid, tty: !!tty });
    // The client only hangs up at its deadline, so it is for the keeper to end the command, whoever is watching by then.
    const timeoutMs = rpc.timeoutMs && Math.max(1, call.receivedAt + rpc.timeoutMs - Date.now());
    const command = execCommand(spec, argv, { user, env, cwd, tty, stdin: stdin || !!tty, timeoutMs });
    const process = await open(visit, { id, pacing: Pacing.paced, command: { ...command, timeoutRests: true } });
    if (length <= MAX_CONFIG_CHARACTERS) this.#configs.set(keyOf(visit, id), asked);
    return () => this.#listen(visit, rpc, process);
  }

  /** As on E2B, it gets the output from now on. */
  async #connect(visit: Visit, rpc: Rpc): Promise<Stream> {
    const { id } = await find(visit, (await rpc.readFramed(SELECTED)).process);
    await visit.audit({ process: id }, "commands.attach");
    const process = await open(visit, { id, pacing: Pacing.paced, fromNow: true });
    return () => this.#listen(visit, rpc, process);
  }

  async #listen(visit: Visit, rpc: Rpc, process: KeeperProcess): Promise<object> {
    const key = keyOf(visit, process.id);
    const end = await this.#listeners.serve(key, visit, rpc, process);
    this.#configs.delete(key);
    return end;
  }

  async #sendInput(visit: Visit, rpc: Rpc): Promise<object> {
    const asked = await rpc.read(INPUT);
    this.#holdFor(visit)(asked.input);
    await deliver(await reach(visit, await find(visit, asked.process)), asked.input);
    return {};
  }

  async #streamInput(visit: Visit, rpc: Rpc): Promise<object> {
    const hold = this.#holdFor(visit);
    let process: KeeperProcess | undefined;
    for await (const { start, data } of rpc.readEach(STREAMED_INPUT)) {
      if (process ? start : data) throw invalid("A stream of input has one start, which comes first.");
      if (start) process = await reach(visit, await find(visit, start.process));
      if (data) hold(data.input);
      if (process && data) await deliver(process, data.input);
    }
    return {};
  }

  /** Gives what counts the one message that the call keeps, for as long as that lasts, and returns its length. */
  #holdFor(visit: Visit): (message: object) => number {
    const share = this.#messages.shareFor(visit.call.caller.holderId);
    visit.atEnd(share.release);
    return (message) => {
      const { length } = JSON.stringify(message);
      if (share.hold(length)) return length;
      throw new HoldfastError(
        "limit_exceeded",
        "Your commands and unread input hold 64 MiB. Wait for some, or use files.",
      );
    };
  }

  async #list(visit: Visit): Promise<object> {
    const processes = (await running(visit)).map((each) => {
      const [cmd = "", ...args] = each.cmd;
      return { pid: each.pid, tag: tagOf(each), config: this.#configs.get(keyOf(visit, each.id)) ?? { cmd, args } };
    });
    return { processes };
  }
}

function keyOf({ sandbox }: Visit, processId: string): string {
  return `${sandbox.row.id} ${processId}`;
}
