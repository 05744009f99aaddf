import type { CSSProperties, KeyboardEvent, PointerEvent } from "react";

interface SplitterProps {
  label: string;
  /** "row" divides left from right. */
  direction: "row" | "column";
  style?: CSSProperties;
  value: number;
  range: { least: number; most: number };
  /** How far an arrow key moves it. */
  step: number;
  valueAt(event: PointerEvent<HTMLElement>): number;
  /** For each step of the way. */
  onMove(value: number): void;
  /** Once the pointer or the key is let go. */
  onRest?(): void;
  /** For a double click, or Enter. */
  onReset(): void;
}

export function Splitter({
  label,
  direction,
  style,
  value,
  range,
  step,
  valueAt,
  onMove,
  onRest,
  onReset,
}: SplitterProps) {
  function onKeyDown(event: KeyboardEvent) {
    const [less, more] = direction === "row" ? ["ArrowLeft", "ArrowRight"] : ["ArrowUp", "ArrowDown"];
    const moved = { [less]: value - step, [more]: value + step, Home: range.least, End: range.most }[event.key];
    if (moved !== undefined) onMove(moved);
    else if (event.key === "Enter") onReset();
    else return;
    event.preventDefault();
  }

  return (
    <hr
      className="splitter"
      style={style}
      tabIndex={0}
      aria-label={label}
      aria-orientation={direction === "row" ? "vertical" : "horizontal"}
      aria-valuenow={Math.round(value)}
      aria-valuemin={range.least}
      aria-valuemax={range.most}
      // The keyboard stays where it was.
      onMouseDown={(event) => event.preventDefault()}
      onPointerDown={({ currentTarget, pointerId }) => currentTarget.setPointerCapture(pointerId)}
      onPointerMove={(event) => event.currentTarget.hasPointerCapture(event.pointerId) && onMove(valueAt(event))}
      onLostPointerCapture={onRest}
      onKeyDown={onKeyDown}
      onKeyUp={onRest}
      onBlur={onRest}
      onDoubleClick={onReset}
    />
  );
}
