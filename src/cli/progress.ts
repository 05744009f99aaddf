// How pulls and pushes are doing, on stderr: bars on a terminal, and otherwise a few plain lines.
import type { ImageProgress } from "../api/images.ts";
import { formatSize } from "../support/sizes.ts";
import { printable } from "../support/text.ts";
import { notice, redrawn, standard } from "./report.ts";

/** Smooth enough for the eye, and slow enough for a remote terminal. */
const REDRAW_MS = 100;
/** A log shows that a long transfer is alive, and no more. */
const LOG_EVERY_MS = 10_000;
const MAX_BARS = 8;
const MAX_BAR_COLUMNS = 30;
const MIN_BAR_COLUMNS = 5;
/** Of a layer's line, apart from its bar. */
const LABEL_COLUMNS = 52;

/** Each image's layers, by their digests. */
type Layers = Map<string, ImageProgress>;

export function shortDigest(digest: string): string {
  return digest.slice("sha256:".length).slice(0, 12);
}

/** Shows on stderr how the transfers that `work` makes are doing. It prints nothing if there are none. */
export async function withProgress<T>(work: (onProgress: (progress: ImageProgress) => void) => Promise<T>): Promise<T> {
  let display: Display | undefined;
  try {
    return await work((progress) => {
      display ??= new Display(standard("stderr"));
      display.update(progress);
    });
  } finally {
    display?.end();
  }
}

class Display {
  readonly #stream: NodeJS.WriteStream;
  readonly #isTerminal: boolean;
  readonly #images = new Map<string, Layers>();
  #timer: NodeJS.Timeout | undefined;
  #isOver = false;
  #drawn: string[] = [];

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    this.#isTerminal = stream.isTTY && process.env.TERM !== "dumb";
    redrawn.erase = () => this.#paint([]);
  }

  update(progress: ImageProgress): void {
    if (this.#isOver) return;
    const { image, layer } = progress;
    if (!this.#images.has(image) && !this.#isTerminal) notice(`${printable(image)}: transferring`);
    this.#images.set(image, (this.#images.get(image) ?? new Map()).set(layer, { ...progress }));
    this.#timer ??= setTimeout(() => this.#show(), this.#isTerminal ? REDRAW_MS : LOG_EVERY_MS).unref();
  }

  end(): void {
    this.#isOver = true;
    redrawn.erase = undefined;
    this.#show();
  }

  #show(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#isTerminal) this.#draw();
    else for (const [image, layers] of this.#images) notice(`${printable(image)}: ${totalOf(layers)}`);
  }

  #draw(): void {
    // A line that wraps, or a frame taller than the screen, could not be drawn over.
    const [columns, rows] = [this.#stream.columns || 80, this.#stream.rows || 24];
    const frame = [...this.#images].flatMap(([image, layers]) => {
      const busy = [...layers.values()].filter(({ phase }) => !this.#isOver && phase !== "done" && phase !== "waiting");
      return [
        heading(image, layers, columns - 1),
        ...busy.slice(0, MAX_BARS).map((layer) => lineOf(layer, columns - 1)),
      ];
    });
    this.#paint(frame.slice(0, Math.max(1, rows - 1)).map((line) => line.slice(0, columns - 1)));
  }

  #paint(lines: string[]): void {
    if (lines.join() === this.#drawn.join()) return;
    const back = this.#drawn.length > 0 ? `\x1b[${this.#drawn.length}A` : "";
    this.#stream.write(`${back}\r${lines.map((line) => `${line}\x1b[K\r\n`).join("")}\x1b[J`);
    this.#drawn = lines;
  }
}

function totalOf(layers: Layers): string {
  let [done, moved, total] = [0, 0, 0];
  for (const { phase, bytes, totalBytes } of layers.values()) {
    done += Number(phase === "done");
    moved += phase === "done" || phase === "unpacking" ? totalBytes : bytes;
    total += totalBytes;
  }
  const all = `${layers.size} layer${layers.size === 1 ? "" : "s"}`;
  if (done === layers.size) return `${all}, ${formatSize(total)}`;
  return `${done} of ${all}, ${formatSize(moved)} of ${formatSize(total)}`;
}

/** In ASCII, where a character is one column. A long name loses its start, which says least. */
function heading(image: string, layers: Layers, columns: number): string {
  const total = `: ${totalOf(layers)}`;
  const name = image.replace(/[^ -~]/gu, "?");
  const room = Math.max(8, columns - total.length);
  return (name.length > room ? `...${name.slice(3 - room)}` : name) + total;
}

function lineOf({ layer, phase, bytes, totalBytes }: ImageProgress, columns: number): string {
  const share = totalBytes > 0 ? Math.min(1, bytes / totalBytes) : 0;
  const label = `  ${shortDigest(layer)}  ${phase.padEnd(11)}`;
  const width = Math.min(MAX_BAR_COLUMNS, columns - LABEL_COLUMNS);
  if (width < MIN_BAR_COLUMNS) return `${label} ${Math.floor(share * 100)}%`;
  return `${label} [${"=".repeat(Math.floor(share * width)).padEnd(width)}] ${formatSize(bytes)} / ${formatSize(totalBytes)}`;
}
