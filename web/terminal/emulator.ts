// An xterm.js that is set up as the gateway's own is, and that gives out only what a person has done.
import "@xterm/xterm/css/xterm.css";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { WebLinksAddon } from "@xterm/addon-web-links";
import { type IEvent, type ITerminalOptions, Terminal } from "@xterm/xterm";
import { ignoreCostlySequences } from "../../src/api/emulators.ts";
import { MAX_TYPED_BYTES, SCROLLBACK_LINES } from "../../src/api/operations/terminals.ts";
import { fontPx, forScreenReader, isDark } from "../shell/preferences.ts";
import { Store } from "../support/store.ts";
import { toast } from "../ui/kit.ts";
import { colorsFor } from "./colors.ts";

// Room for the brackets around a paste.
const MAX_PASTE_BYTES = MAX_TYPED_BYTES - 16;
// Keeps text readable that a program coloured for the other theme.
const LEAST_CONTRAST = 4.5;
const FOCUS_REPORTS = { focus: "\x1b[I", blur: "\x1b[O" };

const encoder = new TextEncoder();

/** The Ctrl of a narrow screen's row of keys. It holds for one key. */
export const isCtrlHeld = new Store(false);

export function preferredOptions(): ITerminalOptions {
  return { theme: colorsFor(isDark.get()), fontSize: fontPx.get(), screenReaderMode: forScreenReader.get() };
}

/** An OSC 8 link's text can say anything, so its address is shown while it is pointed at. */
function linksIn(element: HTMLElement) {
  return {
    activate(_: MouseEvent, address: string) {
      if (/^https?:\/\//i.test(address)) open(address, "_blank", "noopener,noreferrer");
    },
    hover: (_: MouseEvent, address: string) => element.setAttribute("title", address),
    leave: () => element.removeAttribute("title"),
  };
}

/** Without its control characters, with which it could close its own brackets and run the rest. */
function paste(terminal: Terminal, event: ClipboardEvent): void {
  event.preventDefault();
  event.stopPropagation();
  const text = event.clipboardData?.getData("text/plain").replace(/[^\P{Cc}\t\r\n]/gu, "") ?? "";
  if (encoder.encode(text).length > MAX_PASTE_BYTES)
    toast("A paste is at most 1 MiB. Upload it as a file.", { tone: "bad" });
  else if (text) terminal.paste(text);
}

function withHeldCtrl(text: string): string {
  if (!isCtrlHeld.get()) return text;
  isCtrlHeld.set(false);
  return /^[ @-_a-z]$/.test(text) ? String.fromCharCode(text.charCodeAt(0) & 0x1f) : text;
}

/** Its answers to queries come by the same event as keys do. Only its core tells them apart, by an event just before. */
function hearPerson(terminal: Terminal, onInput: (bytes: Uint8Array) => void): void {
  const { _core } = terminal as unknown as { _core: { coreService: { onUserInput: IEvent<void> } } };
  let isByPerson = false;
  _core.coreService.onUserInput(() => {
    isByPerson = true;
  });
  terminal.onData((text) => {
    if (isByPerson) onInput(encoder.encode(withHeldCtrl(text)));
    isByPerson = false;
  });
  // Only the oldest encoding of the mouse comes this way.
  terminal.onBinary((text) => onInput(Uint8Array.from(text, (character) => character.charCodeAt(0))));
}

/** xterm.js 6 takes no notice of a finger. A program that has the whole screen is given turns of the wheel. */
function scrollByTouch(terminal: Terminal, element: HTMLElement): void {
  let lastY = 0;
  element.addEventListener("pointerdown", ({ clientY }) => {
    lastY = clientY;
  });
  element.addEventListener("pointermove", ({ pointerType, clientX, clientY, target }) => {
    if (pointerType !== "touch") return;
    const lines = Math.trunc(((lastY - clientY) * terminal.rows) / element.scrollHeight);
    if (lines === 0) return;
    lastY = clientY;
    const turn = { bubbles: true, clientX, clientY, deltaY: lines, deltaMode: WheelEvent.DOM_DELTA_LINE };
    if (terminal.buffer.active.type === "normal") terminal.scrollLines(lines);
    else target?.dispatchEvent(new WheelEvent("wheel", turn));
  });
}

/** `element` must be in the document, and shown. */
export function openEmulator(
  element: HTMLElement,
  { onInput, onReport }: Record<"onInput" | "onReport", (bytes: Uint8Array) => void>,
): Terminal {
  const links = linksIn(element);
  const terminal = new Terminal({
    ...preferredOptions(),
    allowProposedApi: true,
    cursorInactiveStyle: "outline",
    fontFamily: getComputedStyle(element).getPropertyValue("--mono"),
    lineHeight: 1.15,
    linkHandler: links,
    logLevel: "off",
    macOptionClickForcesSelection: true,
    minimumContrastRatio: LEAST_CONTRAST,
    scrollback: SCROLLBACK_LINES,
  });
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  terminal.loadAddon(new WebLinksAddon(links.activate, links));
  ignoreCostlySequences(terminal);
  terminal.open(element);
  hearPerson(terminal, onInput);
  scrollByTouch(terminal, element);
  // For the style sheet, which keeps the lines that are in use in sight.
  terminal.onWriteParsed(() => {
    const isFull = String(terminal.buffer.active.cursorY > terminal.rows / 2);
    if (element.dataset.isFull !== isFull) element.dataset.isFull = isFull;
  });
  element.addEventListener("paste", (event) => paste(terminal, event), true);
  // Agents ask for these, to know when to notify. Only a real change is told, and not the replay of their asking.
  for (const [event, report] of Object.entries(FOCUS_REPORTS)) {
    terminal.textarea?.addEventListener(event, () => terminal.modes.sendFocusMode && onReport(encoder.encode(report)));
  }
  return terminal;
}
