// The tools, in a box and with none.
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { repository } from "../support/git.ts";
import { processesWith, tempFolder, uniqueSeconds, writeFiles } from "../support/machine.ts";
import { untilFile } from "../support/streams.ts";
import { run } from "./support/agent.ts";
import { bash, call } from "./support/model.ts";

const edit = (path, oldText, newText) => call("edit", { path, edits: [{ oldText, newText }] });
const lastOutput = ({ body }) => body.messages.at(-1).content;
const logIn = (text) => /\/\S+\.log/.exec(text)[0];
const onceThereAre = (count, seconds) => async () => {
  await expect.poll(() => processesWith(seconds)).toHaveLength(count);
  return "Done.";
};

describe.each(["workspace-write", "danger-full-access"])("under %s", (sandbox) => {
  const use = (steps, options = {}) => run([...steps, "Done."], { sandbox, ...options });

  test("bash gives both streams in order, and the exit code, and nothing can prompt", async () => {
    const { results, workspace } = await use([
      [
        bash("echo a; echo b >&2; echo c > /dev/stderr; pwd"),
        bash("printf no; exit 7"),
        bash("cat; read x < /dev/tty"),
        bash("kill -9 $$"),
      ],
    ]);
    expect(results).toMatchObject([
      { output: `a\nb\nc\n${workspace}\n`, error: null, exitCode: 0 },
      { output: "no\n[Exit code 7]", error: "tool_reported_failure", exitCode: 7 },
      { output: expect.stringContaining("/dev/tty"), exitCode: 1 },
      { output: "[Killed by SIGKILL (exit code 137)]" },
    ]);
  });

  test("a timeout kills the command with its children, and keeps what it wrote", async () => {
    const seconds = uniqueSeconds();
    const { results } = await use([
      bash(`echo begun; sleep ${seconds} & sleep ${seconds}`, { timeout: 1 }),
      onceThereAre(0, seconds),
    ]);
    expect(results).toMatchObject([{ error: "timeout", output: expect.stringMatching(/^begun\n.*after 1 s/) }]);
  });

  test("a child in the background holds nothing up, runs on between calls, and ends with the run", async () => {
    const seconds = uniqueSeconds();
    const { outputs, answer } = await use([
      bash(`sleep ${seconds} & setsid sleep ${seconds} & echo left`),
      onceThereAre(2, seconds),
    ]);
    expect([outputs, answer]).toEqual([["left\n"], "Done."]);
    await expect.poll(() => processesWith(seconds)).toEqual([]);
  });

  test("a background command has a log, and can be stopped", async () => {
    let [log, stop] = ["", ""];
    const { outputs } = await use([
      bash(`echo serving; sleep ${uniqueSeconds()}`, { background: true }),
      (request) => {
        [log, stop] = [logIn(lastOutput(request)), /`(.*)`/.exec(lastOutput(request))[1]];
        return bash(
          `until grep -q serving ${log}; do sleep 0.01; done; ${stop}; until grep -q Killed ${log}; do sleep 0.01; done`,
        );
      },
      () => call("read", { path: log }),
    ]);
    expect(outputs[2]).toBe("serving\n\n[Killed by SIGTERM (exit code 143)]\n");
  });

  test("long output is cut, and the file that it names has all of it", async () => {
    const { results } = await use([
      [bash("seq 200000"), bash("yes é | head -c 300000 | tr -d '\\n'")],
      ({ body }) => bash(`seq 200000 | cmp - ${logIn(body.messages.at(-2).content)} && echo same`),
    ]);
    const [lines, oneLine, compared] = results.map(({ output }) => output);
    expect(lines).toMatch(
      /^1\n2\n[\d\n]*\n\[The middle is cut out of this output of 1.2 MiB. All of it is in \S+\]\n[\d\n]*\n200000\n$/,
    );
    expect(lines.split("\n").length).toBeLessThanOrEqual(2000);
    expect(oneLine).toMatch(/^é+\n\[.*\]\né+$/);
    expect(Buffer.byteLength(oneLine)).toBeLessThanOrEqual(50 * 1024);
    expect([results[0].truncated, compared]).toEqual([true, "same\n"]);
  });

  test("commands run side by side, a write waits its turn, and results keep the order of the calls", async () => {
    const { outputs, history } = await use([
      [
        bash(`${untilFile("second")}; echo one > f; echo first`),
        bash("touch second; echo second"),
        edit("f", "one", "two"),
        edit("f", "two", "three"),
        bash("cat f"),
      ],
    ]);
    expect(outputs).toEqual(["first\n", "second\n", "Edited f, at line 1.", "Edited f, at line 1.", "three\n"]);
    expect(history.slice(1).map(({ content }) => content)).toEqual(outputs);
  });

  test("read pages through a file, and refuses what is not text", async () => {
    const files = {
      many: Array.from({ length: 2500 }, (_, index) => `${index + 1}\n`).join(""),
      wide: `${"x".repeat(200_000)}\nnext`,
      marked: "\ufeffa\r\n",
      empty: "",
      binary: "\0\x01",
    };
    const read = (path, more = {}) => call("read", { path, ...more });
    const { outputs } = await use(
      [
        bash("mkfifo fifo"),
        [
          read("many", { offset: 2, limit: 2 }),
          read("many"),
          read("many", { offset: 2500 }),
          read("many", { offset: 2501 }),
        ],
        [
          read("wide"),
          read("wide", { offset: 2 }),
          read("marked"),
          read("empty"),
          read("binary"),
          read("fifo"),
          read("."),
          read("absent"),
        ],
      ],
      { files },
    );
    expect(outputs.slice(1)).toEqual([
      "2\n3\n[Lines 2 to 3 are shown. Go on with offset=4.]",
      expect.stringMatching(/\n2000\n\[.*offset=2001\.\]$/),
      "2500\n",
      expect.stringContaining("has 2500 lines"),
      expect.stringMatching(/^x{51200}\n\[Line 1 is cut/),
      "next",
      "a\r\n",
      "[The file is empty]",
      expect.stringContaining("is binary"),
      expect.stringContaining("not a plain file"),
      expect.stringContaining("is a folder"),
      expect.stringContaining("ENOENT"),
    ]);
  });

  test("write and edit keep a file's mode, its links and its bytes", async () => {
    const latin1 = Buffer.from("caf\xe9", "latin1");
    const workspace = writeFiles(tempFolder("work"), {
      "run.sh": "#!/bin/sh\nold\n",
      dos: "\ufeffa\r\nb\r\n",
      latin1,
      twice: "x x",
    });
    fs.symlinkSync("run.sh", join(workspace, "link"));
    const calls = [
      call("write", { path: "deep/er/new.txt", content: "é\n" }),
      edit("link", "old", "new"),
      edit("dos", "a\nb", "a\nc\nd"),
      edit("latin1", "caf", "x"),
      edit("twice", "x", "y"),
      call("write", { path: "deep", content: "" }),
    ];
    const { results, read } = await use([calls], { workspace });
    expect(results.map(({ error }) => error)).toEqual([
      null,
      null,
      null,
      "invalid_input",
      "invalid_input",
      "invalid_input",
    ]);
    expect(results[4].output).toContain("matches 2 times");
    expect(["deep/er/new.txt", "run.sh", "dos", "twice"].map(read)).toEqual([
      "é\n",
      "#!/bin/sh\nnew\n",
      "\ufeffa\r\nc\r\nd\r\n",
      "x x",
    ]);
    expect(fs.readFileSync(join(workspace, "latin1"))).toEqual(latin1);
    expect([fs.readlinkSync(join(workspace, "link")), fs.statSync(join(workspace, "run.sh")).mode & 0o777]).toEqual([
      "run.sh",
      0o755,
    ]);
    expect(fs.readdirSync(workspace).sort()).toEqual(["deep", "dos", "latin1", "link", "run.sh", "twice"]);
  });

  test("search and list leave out what git ignores, and take patterns as text for no shell", async () => {
    const files = {
      ".gitignore": "out\n",
      "src/a.ts": "one\nTwo 22\n",
      "src/b c.js": "two $(touch ran) (\n",
      "out/x.ts": "two\n",
      bin: "two\0",
    };
    const search = (pattern, more = {}) => call("search", { pattern, ...more });
    const { outputs, has } = await use(
      [
        [
          search("two"),
          search("two \\d+", { ignore_case: true, glob: "*.ts" }),
          search("$(touch ran) (", { literal: true, path: "src" }),
        ],
        [search("two", { path: "out" }), search("one", { path: "src/a.ts" }), search("-e"), search("(")],
        [call("list"), call("list", { glob: "**/*.{ts,js}" }), call("list", { path: "bin" })],
      ],
      { workspace: repository(files) },
    );
    expect(outputs).toEqual([
      "src/b c.js:1:two $(touch ran) (",
      "src/a.ts:2:Two 22",
      "src/b c.js:1:two $(touch ran) (",
      "out/x.ts:1:two",
      "src/a.ts:1:one",
      "[No matches]",
      expect.stringContaining("set literal"),
      ".git/\n.gitignore\nbin\nout/\nsrc/",
      "src/a.ts\nsrc/b c.js",
      expect.stringContaining("not a folder"),
    ]);
    expect(has("ran")).toBe(false);
  });

  test("a search with too many matches says so", async () => {
    const { results } = await use([call("search", { pattern: "x" })], {
      files: { big: "x\n".repeat(1e6), "node_modules/a": "x" },
    });
    expect(results).toMatchObject([
      { truncated: true, output: expect.stringMatching(/^big:1:x\n.*big:200:x\n\[These are the first 200/s) },
    ]);
  });

  test("AGENTS.md goes to the model, unless it is a link out of the workspace", async () => {
    const systemOf = async (options) => (await use([], options)).requests[0].body.messages[0].content;
    const files = { "AGENTS.md": "\ufeffUse tabs.\r\n", "CLAUDE.md": "A copy." };
    expect(await systemOf({ files, appendSystemPrompt: "Last." })).toMatch(/from AGENTS.md:\n\nUse tabs.\n\nLast.$/);

    const [workspace, secret] = [tempFolder("work"), join(writeFiles(tempFolder(), { id_rsa: "Private" }), "id_rsa")];
    fs.symlinkSync(secret, join(workspace, "AGENTS.md"));
    expect(await systemOf({ workspace })).not.toContain("Private");
    fs.symlinkSync("docs.md", join(writeFiles(workspace, { "docs.md": "Linked" }), "CLAUDE.md"));
    fs.rmSync(join(workspace, "AGENTS.md"));
    expect(await systemOf({ workspace })).toContain("Linked");
  });
});

test("bad arguments go back to the model, and the run goes on", async () => {
  const calls = [
    call("bash", {}),
    call("bash", { cmd: "ls" }),
    bash("ls", { timeot: 1 }),
    bash("ls", { timeout: "soon" }),
    call("edit", { path: "a", edits: [{ oldText: "a" }] }),
    call("read", { path: "a\0" }),
    call("web_search", { query: "x" }),
    bash("true", { timeout: null, sandbox_permissions: "require_escalated", justification: "x" }),
  ];
  const { results, status } = await run([calls, "Done."]);
  expect(results.map(({ error, output }) => `${error}: ${output}`)).toEqual([
    "missing_field: The argument command is missing.",
    expect.stringMatching(/^missing_field: .*no argument "cmd"/),
    'invalid_input: There is no argument "timeot". Did you mean "timeout"?',
    "invalid_input: timeout must be a number, and 0 or more.",
    "missing_field: The argument newText is missing.",
    expect.stringMatching(/^invalid_input: .*NUL/),
    'not_available: There is no tool "web_search". The tools are: bash, read, write, edit, search, list.',
    "null: [No output]",
  ]);
  expect(status).toBe("completed");
});

test.each([
  [{ disallowedTools: ["web_search"] }, "bash read write edit search list"],
  [{ disallowedTools: ["BASH"] }, "read write edit search list"],
  [{ disallowedTools: ["exec_shell", "file"] }, "search list"],
  [{ allowedTools: ["read_file", "s*", "unknown"] }, "read search"],
  [{ allowedTools: ["bash", "edit"], disallowedTools: ["ba*"] }, "edit"],
])("with %j the tools are: %s, and no other runs", async (options, names) => {
  const { requests, has } = await run([bash("touch ran"), "Done."], options);
  expect(requests[0].body.tools.map((tool) => tool.function.name).join(" ")).toBe(names);
  expect(has("ran")).toBe(names.includes("bash"));
});

describe("a restricted run", () => {
  const write = (path) => call("write", { path, content: "x" });
  const allowed = async (calls, options) => {
    const { results, status } = await run([calls, "Done."], { mode: "restricted", ...options });
    expect(status).toBe("completed");
    expect(results.filter(({ error, denial }) => error && !denial)).toEqual([]);
    return results.map(({ error }) => !error);
  };

  test("writes only ordinary files, and only in a git work tree", async () => {
    const workspace = repository();
    fs.symlinkSync(tempFolder(), join(workspace, "out"));
    const calls = [
      write("src/b.txt"),
      write(".git/hooks/pre-commit"),
      write("../beside"),
      write("out/x"),
      bash("true"),
      call("list"),
    ];
    expect(await allowed(calls, { workspace })).toEqual([true, false, false, false, false, true]);
    expect(await allowed(calls, { workspace, mode: "auto" })).toEqual([true, true, true, true, true, true]);
    expect(await allowed([write("a")], {})).toEqual([false]);
  });

  test("has bash only with allowShell, and in a box", async () => {
    const options = { workspace: repository(), allowShell: true };
    expect(await allowed([bash("true")], options)).toEqual([false]);
    expect(await allowed([bash("true")], { ...options, sandbox: "workspace-write" })).toEqual([true]);
  });
});
