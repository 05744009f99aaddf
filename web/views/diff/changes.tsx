// A diff to be read and acted on, whether it is a worktree's or a box's.
import { type ReactNode, type RefCallback, useCallback, useRef, useState } from "react";
import type { DiffView } from "../../../src/api/operations/all.ts";
import type { Query } from "../../api/query.ts";
import { keptStore, useStore } from "../../support/store.ts";
import { baseName, counted } from "../../support/text.ts";
import { Button, Checkbox, Icon, IconButton, Loaded, Note } from "../../ui/kit.ts";
import { Rows } from "../parts/lines.tsx";
import { revealed } from "../parts/text.ts";
import { type ChangedFile, type Choice, Counts, FileDiff, StatusLetter, Tick } from "./file.tsx";
import "./diff.css";

// The list of files, and two columns of about fifty characters.
const SPLIT_WIDTH_PX = 1040;
/** As in diff.css. */
const LISTED_PX = 26;

const prefersSplit = keptStore("side-by-side", true);

/** What is to be committed or applied. */
export interface Chosen {
  files: ChangedFile[];
  count: number;
  /** For the operation. */
  input: { reviewed: string; paths?: string[] };
  /** To be awaited once it has been. */
  done(): Promise<void>;
}

interface ChangesProps {
  query: Query<DiffView>;
  /** The start of its bar. */
  heading: ReactNode;
  empty: ReactNode;
  /** What a conflict is here, and what to do about it. */
  conflictAdvice: string;
  /** Without it, the diff is only read. */
  footer: ((chosen: Chosen) => ReactNode) | false;
}

function useWidth(): [number, RefCallback<HTMLElement>] {
  const [width, setWidth] = useState(0);
  const observe = useCallback((element: HTMLElement | null) => {
    if (!element) return;
    const observer = new ResizeObserver(() => element.clientWidth > 0 && setWidth(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [width, observe];
}

function Listed({ file, onOpen, ...choice }: Choice & { file: ChangedFile; onOpen(): void }) {
  const name = baseName(file.path);
  return (
    <div className="diff-listed">
      <Tick path={file.path} {...choice} />
      <button type="button" title={file.path} onClick={onOpen}>
        <StatusLetter status={file.status} />
        <span className="truncate grow">
          {revealed(name)} <span className="hint">{revealed(file.path.slice(0, -name.length).replace(/\/$/, ""))}</span>
        </span>
        {file.conflict && <Icon name="alert" />}
        <Counts lines={file.lines} />
      </button>
    </div>
  );
}

function totalOf(files: ChangedFile[]) {
  const sum = (side: "added" | "deleted") => files.reduce((total, { lines }) => total + (lines?.[side] ?? 0), 0);
  return { added: sum("added"), deleted: sum("deleted") };
}

export function Changes({ query, heading, empty, conflictAdvice, footer }: ChangesProps) {
  // It follows the files until someone touches it. From then on, what they are reading stays as it is.
  const [held, setHeld] = useState<DiffView>();
  const [leftOut, setLeftOut] = useState<ReadonlySet<string>>(new Set());
  const [width, observe] = useWidth();
  const scroller = useRef<HTMLDivElement>(null);
  const isSplit = useStore(prefersSplit) && width >= SPLIT_WIDTH_PX;
  const diff = held ?? query.data;
  const files = diff?.files ?? [];
  const chosen = files.filter(({ path }) => !leftOut.has(path));
  const [isAll, conflicts] = [chosen.length === files.length, files.filter(({ conflict }) => conflict).length];

  const hold = () => setHeld(files.length > 0 ? diff : undefined);
  const showLatest = () => query.refetch().then(() => setHeld(undefined));
  const choose = useCallback((path: string, isChosen: boolean) => {
    setLeftOut((paths) => new Set(isChosen ? [...paths].filter((each) => each !== path) : [...paths, path]));
  }, []);
  const choiceOf = ({ path }: ChangedFile) => ({ isChosen: !leftOut.has(path), choose: footer ? choose : undefined });
  const jumpTo = (index: number) => {
    const section = scroller.current?.children[index] as HTMLElement | undefined;
    section?.scrollIntoView();
    section?.focus({ preventScroll: true });
  };

  return (
    <div className="diff" ref={observe}>
      <div className="view-bar">
        {heading}
        <span className="grow" />
        {files.length > 0 && <span className="muted">{counted(files.length, "file")}</span>}
        <Counts lines={totalOf(files)} />
        {width >= SPLIT_WIDTH_PX && (
          <IconButton
            icon="split-right"
            label="Side by side"
            aria-pressed={isSplit}
            onClick={() => prefersSplit.set(!isSplit)}
          />
        )}
        <IconButton icon="refresh" label="Refresh" onClick={showLatest} />
      </div>
      {held && held.id !== query.data?.id && (
        <Note
          tone="warn"
          actions={
            <Button small onClick={showLatest}>
              Show the latest
            </Button>
          }
        >
          The files have changed since this was read.
        </Note>
      )}
      {conflicts > 0 && <Note tone="bad">{`${counted(conflicts, "file")} ${conflictAdvice}`}</Note>}
      {!!diff?.omitted_files && (
        <Note tone="warn">{`Too many files have changed to list them all: this leaves out ${diff.omitted_files}.`}</Note>
      )}
      <Loaded query={query}>
        {() =>
          !diff || files.length === 0 ? (
            empty
          ) : (
            <div
              className="diff-body"
              onPointerDownCapture={hold}
              onFocusCapture={hold}
              onInputCapture={hold}
              onWheelCapture={hold}
            >
              {/* It is drawn last, and comes first so that Tab reaches it without passing every file. */}
              {footer && (
                <footer>
                  {footer({
                    files: chosen,
                    count: chosen.length + (isAll ? diff.omitted_files : 0),
                    input: { reviewed: diff.id, ...(!isAll && { paths: chosen.map(({ path }) => path) }) },
                    done: () => showLatest().then(() => setLeftOut(new Set())),
                  })}
                </footer>
              )}
              <nav className="scroller" aria-label="Changed files">
                {footer && (
                  <Checkbox
                    label={isAll ? "All files" : `${chosen.length} of ${files.length} files`}
                    checked={isAll}
                    onChange={() => setLeftOut(new Set(isAll ? files.map(({ path }) => path) : []))}
                  />
                )}
                <Rows rows={files} rowPx={LISTED_PX}>
                  {(file, index) => (
                    <Listed key={file.path} file={file} onOpen={() => jumpTo(index)} {...choiceOf(file)} />
                  )}
                </Rows>
              </nav>
              <div className="scroller diff-files" ref={scroller}>
                {files.map((file) => (
                  <FileDiff key={file.path} file={file} isSplit={isSplit} {...choiceOf(file)} />
                ))}
              </div>
            </div>
          )
        }
      </Loaded>
    </div>
  );
}
