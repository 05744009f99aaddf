import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { processesWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { openTerminal } from "../support/terminal.ts";

const BOX_PROMPT = /@holdfast:\S*[$#]$/;
const [CTRL_C, CTRL_P, CTRL_Q, CTRL_Z] = ["\x03", "\x10", "\x11", "\x1a"];

async function openShell(line, cli = openCli()) {
  const terminal = await openTerminal(cli.home);
  await terminal.enter(`before=$(stty -g); ${line}`, BOX_PROMPT);
  return { cli, terminal };
}

function expectRestored(terminal) {
  return terminal.enter('clear; test "$before" = "$(stty -g)"; echo "same:$?"', /^same:0\nhost>$/m);
}

test("run -it is a shell with job control, Ctrl-C and resizing", async () => {
  const { cli, terminal } = await openShell("holdfast run -it");
  await terminal.enter("stty size", /^40 100$/m);
  await terminal.resize(90, 30);
  await terminal.enter("until [ $(stty size | tr -d ' ') = 3090 ]; do sleep 0.01; done; echo re''sized", /^resized$/m);

  await terminal.enter("sh -c 'echo a''sleep; read x; echo woken; exec sleep 999'", /^asleep$/m);
  terminal.type(CTRL_Z);
  await terminal.shows(/Stopped/);
  await terminal.enter("fg\n\n", /^woken$/m);
  terminal.type(CTRL_C);
  await terminal.shows(BOX_PROMPT);
  await terminal.enter("echo status:$?", /^status:130$/m);

  // With output processing off in the box, a bare line feed must reach the screen as one.
  await terminal.enter("stty -opost; printf 'ab\\ncd\\r\\n'; stty opost", /ab\n {2}cd/);
  await terminal.enter("exit 7", /host>$/);
  await terminal.enter("echo exit:$?", /^exit:7$/m);
  await expectRestored(terminal);
  expect(await cli.json("ls --json")).toEqual([]);
});

test("the detach keys leave it running, and attach comes back to the same shell", async () => {
  const { terminal } = await openShell("holdfast run -it --name work");
  await terminal.enter("kept=42; echo set:$kept", /^set:42$/m);
  terminal.type(CTRL_P);
  await terminal.shows(/kept=42; echo set:\$kept$/); // alone, it is the shell's "previous command"
  terminal.type(`\x15${CTRL_P}${CTRL_Q}`);
  await terminal.shows(/holdfast attach work\nhost>$/);
  await expectRestored(terminal);

  await terminal.enter("holdfast attach --detach-keys ctrl-a,d work", BOX_PROMPT);
  await terminal.enter("echo still:$kept", /^still:42$/m);
  terminal.type("\x01d");
  await terminal.shows(/host>$/);
});

test.each([
  ["run -it", "holdfast run -it"],
  ["exec -it", "holdfast exec -it $(holdfast create) -- bash"],
  ["start -i", "holdfast start -i $(holdfast create -t)"],
])("closing the terminal of %s leaves the shell running for attach", async (_, line) => {
  const { cli, terminal } = await openShell(line);
  await terminal.enter("kept=42; echo set:$kept", /^set:42$/m);
  const clients = () => processesWith(line.split(" ")[2]).filter((pid) => isClientOf(cli.home, pid));
  expect(clients()).toHaveLength(1);
  await terminal.close();
  await expect.poll(clients).toEqual([]);

  const [{ name }] = await cli.json("ls --json");
  const [{ id }] = (await cli.json(`inspect ${name}`)).processes;
  const again = await openShell(`holdfast attach ${name} ${id}`, cli);
  await again.terminal.enter("echo still:$kept", /^still:42$/m);
});

function isClientOf(home, pid) {
  try {
    return readFileSync(`/proc/${pid}/environ`, "utf8").includes(`HOLDFAST_HOME=${home}\0`);
  } catch {
    return false;
  }
}

test.each([
  ["the box is killed", (cli) => cli("kill mess")],
  ["the CLI is told to end", (cli) => process.kill(processesWith("mess").find((pid) => isClientOf(cli.home, pid)))],
])("the terminal is restored when %s in a full-screen program", async (_, end) => {
  const { cli, terminal } = await openShell("holdfast run -it --name mess");
  await terminal.enter("printf '\\e[?1049h\\e[?1000h\\e[?1hfull''screen'", /fullscreen/);
  expect([terminal.screen.buffer.active.type, terminal.screen.modes.mouseTrackingMode]).toEqual(["alternate", "vt200"]);
  await end(cli);
  await terminal.shows(/host>$/);
  expect([terminal.screen.buffer.active.type, terminal.screen.modes.mouseTrackingMode]).toEqual(["normal", "none"]);
  await expectRestored(terminal);
});

test("a late attach gets the modes that were set before the kept output", async () => {
  const cli = openCli();
  const script = "printf '\\033[?1049h'; yes | head -c 1500000; echo; echo drawn; touch /tmp/drawn; sleep 999";
  await cli("run -d -t --name app --", ["sh", "-c", script]);
  await cli("exec app --", ["sh", "-c", "until [ -e /tmp/drawn ]; do sleep 0.01; done"]);
  const terminal = await openTerminal(cli.home);
  await terminal.enter("holdfast attach app", /drawn/);
  expect(terminal.screen.buffer.active.type).toBe("alternate");
});
