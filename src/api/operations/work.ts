// Commands and files, in a sandbox or a workspace.
import { z } from "zod";
import { count, nothing, pairs, text, words } from "./fields.ts";
import { operation } from "./operation.ts";
import { AT_SANDBOX, SANDBOX } from "./sandboxes.ts";

export const MAX_TEXT_BYTES = 2 * 1024 * 1024;

const COMMAND = {
  ...SANDBOX,
  command: words.min(1).describe('The program and its arguments. For a shell\'s syntax: ["sh", "-c", TEXT]'),
  cwd: text(4096).optional(),
  env: pairs.optional(),
  user: text(256).optional(),
};
const PROCESS = { ...SANDBOX, process: text(64).describe('Its id. The main command\'s is "main"') };
const FILE = { ...SANDBOX, path: text(4096).describe("A relative path starts at the sandbox's working folder") };

const encoding = z.enum(["utf8", "base64"]).default("utf8");
const mode = count.max(0o1777).optional();
const maxBytes = count.min(1).max(MAX_TEXT_BYTES).default(65_536);
const exit = { exit_code: z.int(), signal: z.string().nullable(), timed_out: z.boolean() };
const tail = z.object({ start: count, base64: z.string() });
const file = z.object({
  name: z.string(),
  type: z.enum(["file", "directory", "symlink", "other"]),
  size: count,
  mode: count,
  uid: count,
  gid: count,
  mtime_ms: z.number(),
  target: z.string().nullable(),
});

export const WORK = {
  "commands.run": operation(`POST ${AT_SANDBOX}/run`, {
    summary: "Run a command to its end, and give its output",
    role: "member",
    tool: "run_command",
    input: {
      ...COMMAND,
      input: z.string().optional().describe("Written to its stdin"),
      timeout_ms: count.min(1).default(600_000),
      max_output_bytes: maxBytes.describe("For each stream. Past it, the start and the end are kept"),
    },
    output: z.object({
      ...exit,
      oom: z.boolean(),
      stdout: z.string(),
      stderr: z.string(),
      truncated: z.boolean(),
      duration_ms: count,
    }),
  }),
  "commands.start": operation(`POST ${AT_SANDBOX}/processes`, {
    summary: "Start a command that runs on in the background, such as a server",
    role: "member",
    tool: "start_command",
    input: { ...COMMAND, timeout_ms: count.min(1).optional() },
    output: z.object({ process: z.string() }),
  }),
  "commands.list": operation(`GET ${AT_SANDBOX}/processes`, {
    summary: "List the commands that are running",
    role: "viewer",
    tool: "list_commands",
    input: SANDBOX,
    output: z.object({ items: z.array(z.object({ id: z.string(), pid: count, cmd: words, tty: z.boolean() })) }),
  }),
  "commands.output": operation(`GET ${AT_SANDBOX}/processes/{process}/output`, {
    summary: "Read what a command has written so far, from where the last reading ended",
    role: "viewer",
    tool: "read_output",
    input: { ...PROCESS, stdout_offset: count.default(0), stderr_offset: count.default(0), max_bytes: maxBytes },
    output: z.object({
      stdout: z.string(),
      stderr: z.string(),
      stdout_offset: count.describe("Where to go on from"),
      stderr_offset: count,
      missed_bytes: count.describe("Only the last MiB of each stream is kept"),
      exit: z.object(exit).nullable().describe("Null while it runs"),
    }),
  }),
  "commands.signal": operation(`POST ${AT_SANDBOX}/processes/{process}/signal`, {
    summary: "Signal a command's whole process group",
    role: "member",
    tool: "kill_command",
    disruptive: true,
    input: { ...PROCESS, signal: text(16).default("SIGTERM") },
    output: nothing,
  }),
  "commands.remains": operation(`GET ${AT_SANDBOX}/processes/{process}/remains`, {
    summary: "Give what is left of a command whose keeper has gone",
    role: "viewer",
    input: { ...PROCESS, generation: count },
    output: z.object({ ...exit, oom: z.boolean(), output: z.object({ stdout: tail, stderr: tail }).nullable() }),
  }),
  "keeper.connect": operation(`GET ${AT_SANDBOX}/keeper`, {
    summary: "Speak the keeper's protocol over a WebSocket, with streams that resume by offset",
    role: "viewer",
    stream: "socket",
    input: { ...SANDBOX, generation: count.optional().describe("Without it, any keeper that can serve the files") },
    output: nothing,
  }),
  "files.read": operation(`GET ${AT_SANDBOX}/files/text`, {
    summary: "Read a file, or a part of it",
    role: "member",
    tool: "read_file",
    input: { ...FILE, encoding, offset: count.default(0), max_bytes: maxBytes },
    output: z.object({ content: z.string(), next_offset: count.nullable().describe("Null at the file's end") }),
  }),
  "files.write": operation(`POST ${AT_SANDBOX}/files/text`, {
    summary: "Write a file, and make the folders that it needs",
    role: "member",
    tool: "write_file",
    input: { ...FILE, content: z.string(), encoding, mode, append: z.boolean().default(false) },
    output: nothing,
  }),
  "files.download": operation(`GET ${AT_SANDBOX}/files/content`, {
    summary: "Read a file of any size",
    role: "member",
    stream: "response",
    input: FILE,
    output: nothing,
  }),
  "files.upload": operation(`PUT ${AT_SANDBOX}/files/content`, {
    summary: "Write a file of any size",
    role: "member",
    stream: "request",
    input: { ...FILE, mode },
    output: nothing,
  }),
  "files.list": operation(`GET ${AT_SANDBOX}/files`, {
    summary: "List a folder, by name",
    role: "member",
    tool: "list_files",
    input: { ...FILE, offset: count.default(0), limit: count.min(1).max(10_000).default(1000) },
    output: z.object({ items: z.array(file), next_offset: count.nullable() }),
  }),
  "files.move": operation(`POST ${AT_SANDBOX}/files/move`, {
    summary: "Rename a file or a folder",
    role: "member",
    tool: "move_file",
    input: { ...FILE, to: text(4096) },
    output: nothing,
  }),
  "files.remove": operation(`DELETE ${AT_SANDBOX}/files`, {
    summary: "Delete a file or a folder",
    role: "member",
    tool: "remove_file",
    disruptive: true,
    input: { ...FILE, recursive: z.boolean().default(false) },
    output: nothing,
  }),
};
