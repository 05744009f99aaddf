// A stored terminal, with its stream and its screen. What it learns of its process is written back to its row.
import { EventEmitter } from "node:events";
import type { PlaceView, TerminalView } from "../../api/operations/all.ts";
import type { TerminalSize } from "../../api/types.ts";
import { Terminal, type TerminalSettings } from "../../hosts/terminals/terminal.ts";
import { readDocument } from "../../store/documents.ts";
import type { Queries } from "../../store/tables.ts";
import type { TerminalRow } from "../../store/workbench-tables.ts";
import { coalesced } from "../../support/async.ts";
import { isoTime } from "../../support/durations.ts";
import { errorMessage, unless } from "../../support/failures.ts";
import { isFields } from "../../support/json.ts";
import { log, logged } from "../../support/log.ts";

// A title may spin many times a second, and a window may be dragged. Neither is told or stored more often than this.
const TELLING_DELAY_MS = 100;

export interface TerminalRecord {
  place: PlaceView;
  /** Of its box. */
  generation: number | null;
  name: string | null;
  command: string[];
  worktree: string | null;
  cwd: string | null;
  tab: string;
  pane: string;
}

/** It has its place in it, so that no id of one host can be taken for another's. */
export function terminalId(scheme: "ssh" | "box", placeId: string, processId: string): string {
  return `${scheme}:${encodeURIComponent(placeId)}@@${processId}`;
}

/** One that is damaged can still be listed, and on a host be used. */
export function terminalRecordIn({ record, host_id, box_id }: TerminalRow): TerminalRecord {
  const id = host_id ?? box_id ?? "";
  const read = () =>
    readDocument<TerminalRecord>(record, "It", (it) => isFields(it.place) && Array.isArray(it.command));
  const place = { kind: host_id ? "host" : "sandbox", id, name: id } as const;
  const blank = { place, generation: null, name: null, command: [], worktree: null, cwd: null, tab: "", pane: "" };
  return unless(["corrupt", "unsupported"], read) ?? blank;
}

export interface Custody extends Pick<TerminalSettings, "screens" | "connect" | "command" | "mayAnswer"> {
  database: Queries;
  /** Its row has been changed. */
  onStored(): void;
  onChange(): void;
}

/** It emits "gone" once it is no longer held, or is being closed. */
export class HeldTerminal extends EventEmitter {
  readonly record: TerminalRecord;
  readonly terminal: Terminal;
  row: TerminalRow;
  /** Resolves when its row has all that is known. */
  readonly store = coalesced(() => this.#store());
  readonly #custody: Custody;
  #storedSize: TerminalSize;
  #timer: NodeJS.Timeout | undefined;
  #isOver = false;

  constructor(row: TerminalRow, custody: Custody) {
    super();
    this.setMaxListeners(0);
    [this.row, this.record, this.#custody] = [row, terminalRecordIn(row), custody];
    const { id, cols, lines: rows, pid, stage, exit_code } = row;
    const exit = stage === "exited" ? { code: exit_code } : null;
    this.#storedSize = { cols, rows };
    this.terminal = new Terminal({ ...custody, id: id.split("@@")[1] ?? "", size: { cols, rows }, pid, exit });
    this.terminal.on("fault", (error) => log("warn", "terminal_resumed", { terminal: id, error: errorMessage(error) }));
    this.terminal.on("change", () => {
      this.#timer ??= setTimeout(() => this.#tell(), TELLING_DELAY_MS);
    });
  }

  get isClosing(): boolean {
    return this.row.stage === "closing";
  }

  get view(): TerminalView {
    const { generation: _, ...recorded } = this.record;
    const { status, pid, exit, size, title, activity, missedBytes } = this.terminal;
    const { state, attention } = activity;
    return {
      id: this.row.id,
      ...recorded,
      status,
      pid,
      exit_code: exit?.code ?? null,
      ...size,
      title,
      activity: state,
      attention: attention && { time: isoTime(attention.time), message: attention.message },
      missed_bytes: missedBytes,
      created_by: this.row.creator,
      created_at: isoTime(this.row.created_at),
    };
  }

  /** Goes by the row as it is now. With `takesSize`, another gateway may have resized it. */
  conform(row: TerminalRow, takesSize: boolean): void {
    const size = { cols: row.cols, rows: row.lines };
    const isResized = takesSize && !this.#timer && !isSame(size, this.#storedSize);
    if (isResized && this.terminal.status === "live") {
      this.#storedSize = size;
      this.terminal.resize(size);
    }
    if (row.stage === "closing" && !this.isClosing) this.emit("gone");
    this.row = row;
    if (this.isClosing) this.finishClosing().catch(logged("terminal_not_closed", { terminal: row.id }));
    else this.store().catch(logged("terminal_not_stored", { terminal: row.id }));
  }

  /** Its row goes only once its process is known to have. */
  readonly finishClosing = coalesced(async () => {
    await this.terminal.close();
    if (!this.terminal.exit) return;
    await this.#custody.database.deleteFrom("terminals").where("id", "=", this.row.id).execute();
    if (!this.#isOver) this.#custody.onStored();
  });

  dispose(): void {
    this.#isOver = true;
    clearTimeout(this.#timer);
    this.terminal.removeAllListeners("change").dispose();
    this.emit("gone");
  }

  #tell(): void {
    this.#timer = undefined;
    if (this.isClosing) return;
    this.#custody.onChange();
    this.store().catch(logged("terminal_not_stored", { terminal: this.row.id }));
  }

  async #store(): Promise<void> {
    const { status, pid, exit, size } = this.terminal;
    const stage = exit ? "exited" : status === "live" && this.row.stage === "starting" ? "started" : this.row.stage;
    const isResized = !isSame(size, this.#storedSize);
    if (this.isClosing || this.#isOver || (stage === this.row.stage && !isResized)) return;
    const learned = { stage, pid, exit_code: exit?.code ?? null };
    const row = this.#custody.database.updateTable("terminals").where("id", "=", this.row.id);
    // An end is final, and another gateway may have seen how it came.
    if (stage !== this.row.stage) await row.where("stage", "in", ["starting", "started"]).set(learned).execute();
    if (isResized) await row.set({ cols: size.cols, lines: size.rows }).execute();
    this.#storedSize = size;
    this.#custody.onStored();
  }
}

function isSame(one: TerminalSize, other: TerminalSize): boolean {
  return one.cols === other.cols && one.rows === other.rows;
}
