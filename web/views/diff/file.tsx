// One file of a diff.
import { type CSSProperties, memo, useMemo, useState } from "react";
import type { DiffView } from "../../../src/api/operations/all.ts";
import { Badge, IconButton } from "../../ui/kit.ts";
import { Code, LINE_PX, LineNumber, Rows, WhenNear } from "../parts/lines.tsx";
import { revealed } from "../parts/text.ts";
import { type Line, readHunks, sideBySide } from "./hunks.ts";

export type ChangedFile = DiffView["files"][number];

const STATUS_TONES = { added: "good", modified: "warn", deleted: "bad", renamed: "accent" };
const MODES: Record<string, string> = {
  "040000": "a folder",
  100644: "a plain file",
  100755: "executable",
  120000: "a link",
  160000: "a submodule",
};

export function StatusLetter({ status }: Pick<ChangedFile, "status">) {
  return (
    <span className="diff-status" data-tone={STATUS_TONES[status]} role="img" aria-label={status} title={status}>
      {status.charAt(0).toUpperCase()}
    </span>
  );
}

export function Counts({ lines }: Pick<ChangedFile, "lines">) {
  return (
    <span className="diff-counts">
      {!!lines?.added && <span data-tone="good">+{lines.added.toLocaleString()}</span>}
      {!!lines?.deleted && <span data-tone="bad">−{lines.deleted.toLocaleString()}</span>}
    </span>
  );
}

function Side({ line, numbers }: { line: Line | undefined; numbers: ("before" | "after")[] }) {
  return (
    <div className="line" data-kind={line?.kind ?? "absent"}>
      {numbers.map((side) => (
        <LineNumber key={side} value={line?.[side]} />
      ))}
      <span className="diff-sign" />
      <Code text={line?.text ?? ""} marked={line?.marked} />
    </div>
  );
}

function Hunks({ hunks, isSplit }: { hunks: string; isSplit: boolean }) {
  const unified = useMemo(() => readHunks(hunks), [hunks]);
  const rows = useMemo(() => (isSplit ? sideBySide(unified) : unified), [unified, isSplit]);
  const last = unified.findLast((row) => row.kind !== "aside");
  const digits = Math.max(2, String(Math.max(last?.before ?? 0, last?.after ?? 0)).length);
  return (
    <div style={{ "--digits": digits } as CSSProperties}>
      <Rows<(typeof rows)[number]> rows={rows}>
        {(row, index) =>
          row.kind === "aside" ? (
            <div key={index} className="line" data-kind="aside">
              <Code text={row.text} />
            </div>
          ) : row.kind === "pair" ? (
            <div key={index} className="diff-pair">
              <Side line={row.left} numbers={["before"]} />
              <Side line={row.right} numbers={["after"]} />
            </div>
          ) : (
            <Side key={index} line={row} numbers={["before", "after"]} />
          )
        }
      </Rows>
    </div>
  );
}

function whyNoHunks({ lines, hunks }: ChangedFile): string {
  if (!lines) return "It is not text, so there are no lines to show.";
  if (hunks === null && lines.added + lines.deleted > 0) return "This is too large to show. Read it in a terminal.";
  return "No line has changed.";
}

function modeChange({ old_mode, new_mode }: ChangedFile): string | undefined {
  if (!new_mode || new_mode === (old_mode ?? "100644")) return undefined;
  return `${old_mode ? "now " : ""}${MODES[new_mode] ?? `mode ${new_mode.slice(-3)}`}`;
}

export interface Choice {
  isChosen: boolean;
  /** Undefined where files cannot be chosen. */
  choose: ((path: string, isChosen: boolean) => void) | undefined;
}

export function Tick({ path, isChosen, choose }: Choice & { path: string }) {
  return (
    choose && (
      <input
        type="checkbox"
        aria-label={`Include ${path}`}
        checked={isChosen}
        onChange={({ target }) => choose(path, target.checked)}
      />
    )
  );
}

export const FileDiff = memo(({ file, isSplit, ...choice }: Choice & { file: ChangedFile; isSplit: boolean }) => {
  const { path, from, status, lines, hunks, conflict } = file;
  const [isOpen, setOpen] = useState(true);
  const mode = modeChange(file);
  return (
    <section className="diff-file" aria-label={path} tabIndex={-1}>
      <header>
        <IconButton
          icon={isOpen ? "chevron-down" : "chevron-right"}
          label={`${isOpen ? "Fold" : "Unfold"} ${path}`}
          onClick={() => setOpen(!isOpen)}
        />
        <Tick path={path} {...choice} />
        <StatusLetter status={status} />
        <h3 className="mono grow">
          {from && <span className="muted">{revealed(from)} → </span>}
          {revealed(path)}
        </h3>
        {mode && <Badge>{mode}</Badge>}
        {conflict && <Badge tone="bad">conflict</Badge>}
        <Counts lines={lines} />
      </header>
      {isOpen && hunks && (
        <WhenNear heightPx={((lines?.added ?? 0) + (lines?.deleted ?? 0) + 1) * LINE_PX}>
          {() => <Hunks hunks={hunks} isSplit={isSplit && (status === "modified" || status === "renamed")} />}
        </WhenNear>
      )}
      {isOpen && !hunks && <p className="muted">{whyNoHunks(file)}</p>}
    </section>
  );
});
