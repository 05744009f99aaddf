// The page's edits to a layout, which may be made twice, or to tabs that have changed meanwhile.
import fc from "fast-check";
import { expect, test } from "vitest";
import { OPERATIONS } from "../../src/api/operations/all.ts";
import { arrange, neighbourOf, sharesWith } from "../../web/layout/geometry.ts";
import { moveTab, panesOf, putPane, removePanes, setShares } from "../../web/layout/tree.ts";

const id = fc.constantFrom(..."abcdefg");
const side = fc.constantFrom("left", "right", "up", "down", "instead");
const edits = fc.array(
  fc.record({
    kind: fc.constantFrom("put", "put", "put", "remove", "drag", "reorder"),
    pane: id,
    by: fc.option(fc.record({ pane: id, side }), { nil: undefined }),
    position: fc.double({ min: -1, max: 2, noNaN: true }),
  }),
  { maxLength: 40, size: "max" },
);

function idsIn(tabs) {
  return panesOf(tabs).map(({ pane }) => pane);
}

function editFor({ kind, pane, by, position }, step, before) {
  const [divider] = before.flatMap(({ root }) => arrange(root).dividers);
  if (kind === "put") return (tabs) => putPane(tabs, { pane }, { newTab: `tab-${step}`, by });
  if (kind === "remove") return (tabs) => removePanes(tabs, [pane]);
  if (kind === "reorder") return (tabs) => moveTab(tabs, before[0]?.id, Math.round(position));
  return (tabs) => (divider ? setShares(tabs, divider.key, sharesWith(divider, position)) : tabs);
}

test("any edits leave tabs that the gateway takes, tiled whole, with no pane lost or doubled", () => {
  const holds = fc.property(edits, (steps) => {
    let tabs = [];
    for (const [index, step] of steps.entries()) {
      const edit = editFor(step, index, tabs);
      const wanted = new Set(idsIn(tabs));
      if (step.kind === "put" && step.by?.side === "instead") wanted.delete(step.by.pane);
      if (step.kind === "put") wanted.add(step.pane);
      if (step.kind === "remove") wanted.delete(step.pane);
      tabs = edit(tabs);
      expect([idsIn(tabs).sort(), idsIn(edit(tabs)).sort()]).toEqual([[...wanted].sort(), [...wanted].sort()]);
    }
    OPERATIONS["layout.set"].input.parse({ revision: 0, tabs });
    for (const { root } of tabs)
      expect(arrange(root).panes.reduce((sum, { area }) => sum + area.width * area.height, 0)).toBeCloseTo(1);
  });
  fc.assert(holds);
});

test("a split that runs the same way gains an equal part, and arrows find the pane that shares most of an edge", () => {
  const beside = (tabs, pane, anchor, side) => putPane(tabs, { pane }, { newTab: "t", by: { pane: anchor, side } });
  const three = beside(beside(beside([], "a", "none", "right"), "b", "a", "right"), "c", "b", "right");
  expect(arrange(three[0].root).panes.map(({ area }) => area.width)).toEqual([1 / 3, 1 / 3, 1 / 3]);
  const [{ root }] = setShares(beside(three, "d", "b", "down"), "b,d", [1, 3]);
  const around = (pane) => ["left", "right", "up", "down"].map((side) => neighbourOf(root, pane, side));
  expect(around("a")).toEqual([undefined, "d", undefined, undefined]);
  expect(around("b")).toEqual(["a", "c", undefined, "d"]);
});
