// What the gateway's emulators and the page's must do alike, for their screens to agree.
import type { Terminal } from "@xterm/xterm";
import { MAX_COLS } from "./operations/terminals.ts";

/** With these, a few bytes from a program would cost xterm.js minutes or gigabytes. No honest program needs them. */
export function ignoreCostlySequences(terminal: Pick<Terminal, "parser" | "buffer">): void {
  const { parser } = terminal;
  // It loops as often as these say.
  for (const final of "bSTLMIZ") parser.registerCsiHandler({ final }, ([count]) => Number(count) > MAX_COLS);
  // A repeat copies a character with all of its combining marks, however many.
  parser.registerCsiHandler({ final: "b" }, () => {
    const { active } = terminal.buffer;
    const line = active.getLine(active.baseY + active.cursorY);
    const last = line?.getCell(active.cursorX - 1)?.getChars() || line?.getCell(active.cursorX - 2)?.getChars() || "";
    return last.length > 2 || [...last].length > 1;
  });
  // It fills the screen, for aligning a picture tube.
  parser.registerEscHandler({ intermediates: "#", final: "8" }, () => true);
}
