// One terminal's screen, kept with nobody looking. It is the same emulator as the page's, so the two agree.
import serialize from "@xterm/addon-serialize";
import unicode from "@xterm/addon-unicode11";
import xterm from "@xterm/headless";
import { ignoreCostlySequences } from "../../api/emulators.ts";
import { SCROLLBACK_LINES } from "../../api/operations/terminals.ts";
import type { TerminalSize } from "../../api/types.ts";
import type { Sign } from "./activity.ts";

// A cell takes 12 bytes, so a wider terminal keeps fewer lines.
const MAX_SCROLLBACK_CELLS = 1_000_000;
const MAX_TEXT_CHARACTERS = 256;
// Of one piece of output. A program that asks or signals more often than this gets no more out of it.
const MAX_SIGNS = 32;
const MAX_ANSWER_CHARACTERS = 8192;

/** As "#rrggbb". */
export interface Colors {
  foreground: string;
  background: string;
}

/** What came of some output, besides the screen. */
export interface Reaction {
  signs: Sign[];
  /** To its queries. */
  answer: string;
}

export interface Picture extends TerminalSize {
  /** It takes a fresh terminal of that size to this one's state. */
  paint: string;
}

/** What a picture needs, and the public API leaves out. The version is pinned, and tests hold these. */
interface Internals {
  buffer: { scrollTop: number; scrollBottom: number };
  coreService: { isCursorHidden: boolean; decPrivateModes: { cursorStyle?: string; cursorBlink?: boolean } };
  coreMouseService: { activeEncoding: string };
  _charsetService: { charset?: Record<string, string> };
}

const MOUSE_ENCODINGS: Record<string, string> = { SGR: "\x1b[?1006h", SGR_PIXELS: "\x1b[?1016h" };
const BLINKING_CURSORS: Record<string, number> = { block: 1, underline: 3, bar: 5 };

function scrollbackAt(cols: number): number {
  return Math.min(SCROLLBACK_LINES, Math.floor(MAX_SCROLLBACK_CELLS / cols));
}

/**
 * The serializer would fill the alternate screen with whatever colour is in force. And where a blank line has wrapped,
 * it moves by 0 columns, which means 1, and so leaves a dash of its own behind.
 */
function mended(serialized: string): string {
  return serialized.replace("\x1b[?1049h", "\x1b[0m$&").replaceAll("\x1b[A\x1b[0C", "\x1b[A");
}

function signOfOsc9(text: string): Sign | undefined {
  const [, code, state] = /^(\d+)(?:;(\d*)|$)/.exec(text) ?? [];
  if (code === undefined) return { kind: "notification", text };
  return code === "4" ? { kind: "progress", isBusy: state === "1" || state === "3" } : undefined;
}

function signOfOsc133(text: string): Sign | undefined {
  const [mark, status = ""] = text.split(";");
  if (mark === "D") return { kind: "finished", status: /^\d{1,3}$/.test(status) ? Number(status) : null };
  return mark === "C" ? { kind: "command" } : undefined;
}

function signOfOsc777(text: string): Sign | undefined {
  const [verb, ...parts] = text.split(";");
  return verb === "notify" ? { kind: "notification", text: parts.filter(Boolean).join(": ") } : undefined;
}

export class Emulator {
  colors: Colors = { foreground: "#ffffff", background: "#000000" };
  readonly #terminal: xterm.Terminal;
  readonly #serializer = new serialize.SerializeAddon();
  #reaction: Reaction = { signs: [], answer: "" };

  constructor({ cols, rows }: TerminalSize) {
    const scrollback = scrollbackAt(cols);
    const terminal = new xterm.Terminal({ cols, rows, scrollback, allowProposedApi: true, logLevel: "off" });
    this.#terminal = terminal;
    for (const addon of [this.#serializer, new unicode.Unicode11Addon()]) terminal.loadAddon(addon);
    terminal.unicode.activeVersion = "11";
    terminal.onData((text) => this.#answer(text));
    terminal.onBell(() => this.#note({ kind: "bell" }));
    terminal.onTitleChange((text) => this.#note({ kind: "title", text }));
    this.#onOsc(9, (text) => this.#note(signOfOsc9(text)));
    this.#onOsc(133, (text) => this.#note(signOfOsc133(text)));
    this.#onOsc(777, (text) => this.#note(signOfOsc777(text)));
    this.#onOsc(10, (text) => this.#tellColor(10, text, this.colors.foreground));
    this.#onOsc(11, (text) => this.#tellColor(11, text, this.colors.background));
    // No picture has links, and each would be kept for as long as its line is.
    this.#onOsc(8, () => {});
    ignoreCostlySequences(terminal);
  }

  /** `done` is called between this output and the next. */
  write(bytes: Uint8Array | string, done: (reaction: Reaction) => void): void {
    this.#terminal.write(bytes, () => {
      const reaction = this.#reaction;
      this.#reaction = { signs: [], answer: "" };
      done(reaction);
    });
  }

  resize({ cols, rows }: TerminalSize): void {
    this.#terminal.options.scrollback = scrollbackAt(cols);
    this.#terminal.resize(cols, rows);
  }

  picture(onlyScreen = false): Picture {
    const { cols, rows, modes } = this.#terminal;
    const core = (this.#terminal as unknown as { _core: Internals })._core;
    const { scrollTop, scrollBottom } = core.buffer;
    const { cursorStyle = "", cursorBlink } = core.coreService.decPrivateModes;
    const cursor = BLINKING_CURSORS[cursorStyle];
    const paint = [
      mended(this.#serializer.serialize(onlyScreen ? { scrollback: 0 } : {})),
      (scrollTop > 0 || scrollBottom < rows - 1) && `\x1b[${scrollTop + 1};${scrollBottom + 1}r`,
      this.#placeCursor(modes.originMode ? scrollTop : 0),
      core.coreService.isCursorHidden && "\x1b[?25l",
      cursor && `\x1b[${cursor + (cursorBlink ? 0 : 1)} q`,
      MOUSE_ENCODINGS[core.coreMouseService.activeEncoding],
      core._charsetService.charset?.q === "─" && "\x1b(0",
    ];
    return { cols, rows, paint: paint.filter(Boolean).join("") };
  }

  /** Lines that wrapped are joined again. */
  text(onlyScreen: boolean): string {
    const { active } = this.#terminal.buffer;
    let text = "";
    for (let row = onlyScreen ? active.baseY : 0; row < active.length; row++) {
      const line = active.getLine(row)?.translateToString(true) ?? "";
      text += active.getLine(row + 1)?.isWrapped ? line : `${line.trimEnd()}\n`;
    }
    return text.trimEnd();
  }

  dispose(): void {
    this.#terminal.dispose();
  }

  #placeCursor(topRow: number): string {
    const { cols, buffer } = this.#terminal;
    const { cursorX, cursorY, baseY } = buffer.active;
    const moveTo = (col: number) => `\x1b[${cursorY + 1 - topRow};${col + 1}H`;
    if (cursorX < cols) return moveTo(cursorX);
    // Past the last column, where the next character wraps, only printing can put it.
    const line = buffer.active.getLine(baseY + cursorY);
    const last = line?.getCell(cols - 1)?.getWidth() === 0 ? cols - 2 : cols - 1;
    return moveTo(last) + (line?.getCell(last)?.getChars() || " ");
  }

  #onOsc(number: number, hear: (text: string) => void): void {
    this.#terminal.parser.registerOscHandler(number, (text) => {
      hear(text.slice(0, MAX_TEXT_CHARACTERS));
      return true;
    });
  }

  #note(sign: Sign | undefined): void {
    const { signs } = this.#reaction;
    if (sign)
      signs.push("text" in sign ? { ...sign, text: sign.text.slice(0, MAX_TEXT_CHARACTERS).toWellFormed() } : sign);
    if (signs.length > MAX_SIGNS) signs.shift();
  }

  #answer(text: string): void {
    if (this.#reaction.answer.length < MAX_ANSWER_CHARACTERS) this.#reaction.answer += text;
  }

  #tellColor(number: number, asked: string, color: string): void {
    const parts = color.slice(1).match(/../g) ?? [];
    if (asked === "?") this.#answer(`\x1b]${number};rgb:${parts.map((part) => part + part).join("/")}\x1b\\`);
  }
}
