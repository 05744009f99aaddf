// Dragging a pane, or a row of the sidebar, to a side of some pane.
import { type DragEvent, useState } from "react";
import { Store, useStore } from "../support/store.ts";
import type { Target } from "./opening.ts";
import type { Side } from "./tree.ts";

/** What opens the thing that is being dragged. */
export const dragged = new Store<{ open(target: Target): unknown } | undefined>(undefined);

/** The props that make an element one to drag. */
export function draggable(open: ((target: Target) => unknown) | undefined) {
  if (!open) return {};
  return {
    draggable: true,
    onDragStart({ dataTransfer }: DragEvent) {
      // Firefox starts no drag without data, and Chromium ends one whose element is covered as it starts.
      dataTransfer.setData("application/x-holdfast", "");
      requestAnimationFrame(() => dragged.set({ open }));
    },
    onDragEnd: () => requestAnimationFrame(() => dragged.set(undefined)),
  };
}

function sideUnder({ currentTarget, clientX, clientY }: DragEvent): Side {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  const [x, y] = [(clientX - left) / width - 0.5, (clientY - top) / height - 0.5];
  if (Math.abs(x) >= Math.abs(y)) return x < 0 ? "left" : "right";
  return y < 0 ? "up" : "down";
}

export function DropZone({ pane }: { pane: string }) {
  const thing = useStore(dragged);
  const [side, setSide] = useState<Side>();
  if (!thing) return null;
  return (
    <div
      className="drop-zone"
      aria-hidden="true"
      data-side={side}
      onDragOver={(event) => {
        event.preventDefault();
        setSide(sideUnder(event));
      }}
      onDragLeave={() => setSide(undefined)}
      onDrop={(event) => {
        event.preventDefault();
        setSide(undefined);
        dragged.set(undefined);
        thing.open({ pane, side: sideUnder(event) });
      }}
    />
  );
}
