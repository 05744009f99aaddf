// The caller's own terminal.
import { spawnSync } from "node:child_process";
import type { TerminalSize } from "../../api/types.ts";
import { invalid } from "../../support/failures.ts";
import { standard } from "../report.ts";

export function terminalSize(): TerminalSize | undefined {
  const screen = [standard("stdout"), standard("stderr")].find(({ isTTY, columns, rows }) => isTTY && columns && rows);
  return screen && { cols: screen.columns, rows: screen.rows };
}

/** The size for a command that is to run in the foreground with -t. */
export function requireTerminal(interactive: boolean): TerminalSize | true {
  if (process.stdin.isTTY || (!interactive && standard("stdout").isTTY)) return terminalSize() ?? true;
  throw invalid("-t needs a terminal, and stdin is not one. Leave out -t (-i alone passes input), or add -d.");
}

/** Passes every key and every byte of output untouched, until the returned function is called. */
export function enterRawMode(): () => void {
  process.stdin.setRawMode(true);
  // Node's raw mode still turns "\n" into "\r\n", which misplaces the cursor of a full-screen program.
  spawnSync("/bin/stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  return () => process.stdin.setRawMode(false);
}
