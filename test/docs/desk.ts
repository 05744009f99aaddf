// Where a reader of the docs sits: a home, a repository in it, and terminals in which `holdfast` is a command.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { killBoxes, killRelays } from "../gateway/rig.ts";
import { repository } from "../support/git.ts";
import { isAlive, openRuntime, ROOT, readProc, tempHome, writeFiles } from "../support/machine.ts";
import { openTerminal } from "../support/terminal.ts";

const DATA = ".local/share/holdfast";
// Each command starts on an empty screen. Its start and its status come back in the sequence that shells use for them.
const MARK = 133;
const PROMPTS = String.raw`PS0='\e[H\e[2J\e[3J\e]${MARK};started\a' PS1='\e]${MARK};$?\a' PS2=`;
// So that no line is wrapped.
const SIZE = [400, 30];

/** `env` is of the terminals that are yet to be opened, and the first of those opens at the first command. */
export function openDesk() {
  const data = tempHome(`ada/${DATA}`);
  const home = data.slice(0, -`/${DATA}`.length);
  const link = (target, path) => {
    fs.mkdirSync(dirname(join(home, path)), { recursive: true });
    fs.symlinkSync(target, join(home, path));
  };
  writeFiles(home, { ".gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n", ".ssh/config": "" });
  link(process.env.HOLDFAST_TEST_LAYERS, `${DATA}/layers`);
  for (const name of ["holdfast", "holdfast-agent"]) link(join(ROOT, `entry/${name}.cjs`), `bin/${name}`);
  link(ROOT, "node_modules/holdfast");
  const project = repository({ "README.md": "A site\n" }, "", join(home, "site"));
  const env = {
    HOME: home,
    PATH: `${home}/bin:${dirname(process.execPath)}:/usr/bin:/bin`,
    LANG: "C.UTF-8",
    HOLDFAST_ACCEL: process.env.HOLDFAST_ACCEL,
    HOLDFAST_KEEPER: process.env.HOLDFAST_KEEPER,
    npm_config_update_notifier: "false",
  };
  onTestFinished(async () => {
    await endProcessesOf(home);
    killBoxes(data);
    killRelays(data);
  });

  let [terminal, runtime] = [null, null];
  const desk = {
    home,
    data,
    project,
    env,
    link,
    write: (files) => writeFiles(project, files),
    read: (name) => fs.readFileSync(join(project, name), "utf8"),
    /** Puts programs on PATH, given their scripts. */
    install(scripts) {
      for (const [name, script] of Object.entries(scripts))
        writeFiles(`${home}/bin`, { [name]: `#!/bin/sh\n${script}\n` });
    },
    /** The library, on the same boxes. It costs less than the command does. */
    runtime: () => (runtime ??= openRuntime(data)),
    async running() {
      const boxes = await (await desk.runtime()).list();
      return boxes.filter(({ status }) => status === "running").map(({ name }) => name);
    },
    box: async (name) => (await desk.runtime()).get(name),
    terminal: () => (terminal ??= openShell(project, env)),
    /** What runs in this terminal goes on, and the next command gets another. */
    leaveTerminal() {
      terminal = null;
    },
    /** For a page's own set-up and checks. Gives what it printed. */
    async sh(command) {
      const shell = await desk.terminal();
      await shell.begin(command);
      expect(await shell.status(), `${command}\n${shell.text()}`).toBe(0);
      return shell.text();
    },
  };
  return desk;
}

async function openShell(folder, env) {
  const terminal = await openTerminal("", env);
  await terminal.resize(...SIZE);
  let last = null;
  terminal.screen.parser.registerOscHandler(MARK, (news) => {
    last = news;
    return true;
  });
  const shell = {
    ...terminal,
    async begin(command) {
      last = null;
      terminal.screen.reset();
      terminal.type(`${command}\r`);
      await expect.poll(() => last).not.toBeNull();
    },
    hasEnded: () => last !== "started",
    async status() {
      try {
        await expect.poll(shell.hasEnded).toBe(true);
      } catch (cause) {
        throw new Error(`It is still running, and shows:\n${terminal.text()}`, { cause });
      }
      return Number(last);
    },
  };
  await shell.begin(`cd ${folder}; set -o pipefail; unset HOLDFAST_HOME HISTFILE; ${PROMPTS}`);
  return shell;
}

/** Whatever was started at this desk has its home, which is a folder of this test's own. */
async function endProcessesOf(home) {
  const hasHome = (pid) => readProc(pid, "environ").split("\0").includes(`HOME=${home}`);
  const pids = fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name) && hasHome(name));
  spawnSync("kill", ["-KILL", ...pids]);
  await expect.poll(() => pids.filter(isAlive)).toEqual([]);
}
