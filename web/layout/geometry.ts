// Where a tab's panes and dividers are, in fractions of the tab. They are drawn side by side and not nested, so that
// no change to the splits remounts a pane.
import type { Pane, Split } from "../../src/api/operations/terminals.ts";
import { keyOf, type Node, type Side } from "./tree.ts";

// Of its split. A pane can always be found again, and dragged back.
const LEAST_PART = 0.05;
// Edges that meet differ by rounding alone.
const TOUCHING = 1e-6;

export interface Area {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Divider {
  key: string;
  direction: Split["split"];
  /** Of the whole split. */
  area: Area;
  /** They add up to 1. */
  shares: number[];
  /** Of the part after it. */
  index: number;
}

export interface Arrangement {
  panes: { pane: Pane; area: Area }[];
  dividers: Divider[];
}

export const WHOLE: Area = { x: 0, y: 0, width: 1, height: 1 };

/** How far along its split a divider is, from 0 to 1. */
export function positionOf({ shares, index }: Pick<Divider, "shares" | "index">): number {
  return shares.slice(0, index).reduce((sum, share) => sum + share, 0);
}

export function sliceOf(area: Area, direction: Split["split"], start: number, share: number): Area {
  return direction === "row"
    ? { ...area, x: area.x + start * area.width, width: share * area.width }
    : { ...area, y: area.y + start * area.height, height: share * area.height };
}

export function arrange(node: Node, area = WHOLE): Arrangement {
  if ("pane" in node) return { panes: [{ pane: node, area }], dividers: [] };
  const total = node.parts.reduce((sum, { share }) => sum + share, 0);
  const shares = node.parts.map(({ share }) => share / total);
  const parts = node.parts.map((part, index) =>
    arrange(part.node, sliceOf(area, node.split, positionOf({ shares, index }), part.share / total)),
  );
  const divider = { key: keyOf(node), direction: node.split, area, shares };
  return {
    panes: parts.flatMap(({ panes }) => panes),
    dividers: parts.flatMap(({ dividers }, index) => (index > 0 ? [{ ...divider, index }, ...dividers] : dividers)),
  };
}

/** The split's shares once a divider has gone as near to `position` as it may. Only its two neighbours change. */
export function sharesWith(divider: Divider, position: number): number[] {
  const { shares, index } = divider;
  const [before = 0, after = 0] = shares.slice(index - 1);
  const least = Math.min(LEAST_PART, before, after);
  const moved = Math.max(least - before, Math.min(after - least, position - positionOf(divider)));
  return shares.toSpliced(index - 1, 2, before + moved, after - moved);
}

/** The pane on that side which shares the longest edge. */
export function neighbourOf(root: Node, id: string, side: Side): string | undefined {
  const isAcross = side === "left" || side === "right";
  const spans = arrange(root).panes.map(({ pane: { pane }, area: { x, y, width, height } }) =>
    isAcross
      ? { pane, start: x, end: x + width, from: y, to: y + height }
      : { pane, start: y, end: y + height, from: x, to: x + width },
  );
  const own = spans.find(({ pane }) => pane === id);
  if (!own) return undefined;
  const shared = ({ from, to }: typeof own) => Math.min(to, own.to) - Math.max(from, own.from);
  const gap = ({ start, end }: typeof own) => (side === "left" || side === "up" ? own.start - end : start - own.end);
  return spans.filter((span) => Math.abs(gap(span)) < TOUCHING).sort((a, b) => shared(b) - shared(a))[0]?.pane;
}

export function styleOf({ x, y, width, height }: Area) {
  return { left: `${100 * x}%`, top: `${100 * y}%`, width: `${100 * width}%`, height: `${100 * height}%` };
}
