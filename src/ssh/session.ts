// A session channel: some settings, and then one shell, command or subsystem.
import { HoldfastError } from "../api/errors.ts";
import type { Process, StreamName, TerminalSize } from "../api/types.ts";
import { ignore } from "../support/async.ts";
import { errorMessage, invalid } from "../support/failures.ts";
import { printable } from "../support/text.ts";
import type { Channel } from "./channel.ts";
import type { Login } from "./login.ts";
import { serveSftp } from "./sftp/server.ts";
import { feed } from "./streams.ts";

// As in sshd.
const MAX_VARIABLES = 128;
const OWN_FAILURE = 125;

/** A client with no terminal of its own says 0. */
function sizeOf({ cols, rows }: TerminalSize): TerminalSize {
  return { cols: Math.min(cols || 80, 0xffff), rows: Math.min(rows || 24, 0xffff) };
}

async function attend(channel: Channel, process: Process): Promise<void> {
  void channel.closed.then(() => process.detach());
  // A terminal has no end of input, only a key that some programs take for one.
  void feed(channel, process).then(() => process.tty || process.stdin.end());
  const show = async (stream: StreamName) => {
    for await (const bytes of process[stream]) await channel.send(bytes, stream);
  };
  await Promise.all([show("stdout"), show("stderr")]);
  channel.exit(await process.wait());
}

/** `forwardAgent` resolves to the path in the box of a socket that leads to the client's agent. */
export function serveSession(channel: Channel, login: Login, forwardAgent: () => Promise<string>): void {
  const env = new Map<string, string>();
  let tty: TerminalSize | undefined;
  let starting: Promise<Process> | undefined;
  let hasBegun = false;

  // A refusal can give no reason. So the request succeeds, and a failure is told as a command would tell it.
  function begin(work: () => Promise<void>): void {
    if (hasBegun) throw invalid("A session runs one command.");
    hasBegun = true;
    work().catch(async (error) => {
      await channel.send(Buffer.from(`holdfast: ${printable(errorMessage(error))}${tty ? "\r\n" : "\n"}`), "stderr");
      channel.exit({ exitCode: OWN_FAILURE, signal: null });
    });
  }

  function run(command: string | null): void {
    begin(async () => {
      starting = login.startShell({ command, env: Object.fromEntries(env), tty });
      await attend(channel, await starting);
    });
  }

  /** It does not wait, so that a box that is slow to answer holds up no other request. */
  function control(act: (process: Process) => Promise<void>): void {
    starting?.then(act).catch(ignore);
  }

  channel.requests.handlers = {
    env({ name, value }) {
      if (env.size >= MAX_VARIABLES || !/^[^=\0]+$/.test(name) || value.includes("\0")) throw invalid("Not settable.");
      env.set(name, value);
    },
    "pty-req"(request) {
      tty = sizeOf(request);
      if (request.term) env.set("TERM", request.term);
    },
    "window-change"(request) {
      const size = sizeOf(request);
      tty &&= size;
      control((process) => process.resize(size.cols, size.rows));
    },
    "auth-agent-req@openssh.com": async () => env.set("SSH_AUTH_SOCK", await forwardAgent()),
    shell: () => run(null),
    exec: run,
    subsystem(name) {
      if (name !== "sftp") throw new HoldfastError("unsupported", "The only subsystem is sftp.");
      begin(async () => {
        await serveSftp(channel, login);
        channel.exit({ exitCode: 0, signal: null });
      });
    },
    signal: (name) => control((process) => process.kill(name)),
    "eow@openssh.com": () => control((process) => process.closeOutput("stdout")),
  };
}
