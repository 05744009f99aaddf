// Long runs of rows, of which only those that have come near the screen are made.
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { revealed } from "./text.ts";
import "./lines.css";

const ROWS_EACH_BLOCK = 100;
const AHEAD_PX = 800;
/** As in lines.css. */
export const LINE_PX = 19;
// Wrapping a minified file's one line would hold the page up for seconds.
const MAX_LINE_CHARACTERS = 4000;

/** It keeps that much room until it is near the view of the `.scroller` around it. */
export function WhenNear({ heightPx, children }: { heightPx: number; children(): ReactNode }) {
  const ref = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(false);
  useLayoutEffect(() => {
    if (!ref.current || isNear) return;
    const observer = new IntersectionObserver((seen) => seen.some((one) => one.isIntersecting) && setNear(true), {
      root: ref.current.closest(".scroller"),
      rootMargin: `${AHEAD_PX}px 0px`,
    });
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, [isNear]);
  return (
    <div ref={ref} style={isNear ? undefined : { height: heightPx }}>
      {isNear && children()}
    </div>
  );
}

interface RowsProps<Row> {
  rows: Row[];
  rowPx?: number;
  children(row: Row, index: number): ReactNode;
}

export function Rows<Row>({ rows, rowPx = LINE_PX, children }: RowsProps<Row>) {
  const starts = Array.from({ length: Math.ceil(rows.length / ROWS_EACH_BLOCK) }, (_, at) => at * ROWS_EACH_BLOCK);
  return starts.map((start) => (
    <WhenNear key={start} heightPx={Math.min(ROWS_EACH_BLOCK, rows.length - start) * rowPx}>
      {() => rows.slice(start, start + ROWS_EACH_BLOCK).map((row, index) => children(row, start + index))}
    </WhenNear>
  ));
}

/** It is drawn by the style sheet, so that copying code leaves it behind. */
export function LineNumber({ value }: { value: number | undefined }) {
  return <span className="line-number" data-number={value} />;
}

/** `marked` is where a part of it starts and ends. */
export function Code({ text, marked }: { text: string; marked?: [number, number] | undefined }) {
  const shown = text.slice(0, MAX_LINE_CHARACTERS);
  const [start, end] = marked ?? [0, 0];
  return (
    <span className="line-text">
      {revealed(shown.slice(0, start))}
      {end > start && <mark>{revealed(shown.slice(start, end))}</mark>}
      {revealed(shown.slice(end))}
      {text !== shown && <em> and {(text.length - shown.length).toLocaleString()} more characters</em>}
    </span>
  );
}
