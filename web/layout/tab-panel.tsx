// One tab's panes. Those that are hidden keep their state, and have no effects: they watch nothing and poll nothing.
import "./panes.css";
import { Activity, type PointerEvent, useRef, useState } from "react";
import { isNarrow } from "../shell/preferences.ts";
import { useStore } from "../support/store.ts";
import { zoomedPane } from "./focus.ts";
import { arrange, type Divider, positionOf, sharesWith, sliceOf, styleOf, WHOLE } from "./geometry.ts";
import { Pane } from "./pane.tsx";
import { Splitter } from "./splitter.tsx";
import { editLayout } from "./stored.ts";
import { setShares, type Tab } from "./tree.ts";

const PERCENT = { least: 0, most: 100 };
const STEP_PERCENT = 2;

/** `focusedPane` is undefined unless it is the active tab. */
export function TabPanel({ tab, focusedPane }: { tab: Tab; focusedPane: string | undefined }) {
  const panel = useRef<HTMLDivElement>(null);
  const [moving, setMoving] = useState<{ key: string; shares: number[] }>();
  const [zoomed, narrow] = [useStore(zoomedPane), useStore(isNarrow)];
  const isSingle = narrow || zoomed === focusedPane;
  const [{ root } = tab] = moving ? setShares([tab], moving.key, moving.shares) : [];
  const { panes, dividers } = arrange(root);

  function store(key: string, shares: number[]) {
    void editLayout((tabs) => setShares(tabs, key, shares));
    setMoving(undefined);
  }

  function percentAt({ area, direction }: Divider, { clientX, clientY }: PointerEvent): number {
    const { left, top, width, height } = panel.current?.getBoundingClientRect() ?? new DOMRect();
    const [x, y] = [(clientX - left) / width, (clientY - top) / height];
    return 100 * (direction === "row" ? (x - area.x) / area.width : (y - area.y) / area.height);
  }

  function splitterFor(divider: Divider) {
    const { key, index, direction, area, shares } = divider;
    const { left, top, width, height } = styleOf(sliceOf(area, direction, positionOf(divider), 0));
    return (
      <Splitter
        key={`${key} ${index}`}
        label="Resize panes"
        direction={direction}
        style={direction === "row" ? { left, top, height } : { left, top, width }}
        value={100 * positionOf(divider)}
        range={PERCENT}
        step={STEP_PERCENT}
        valueAt={(event) => percentAt(divider, event)}
        onMove={(percent) => setMoving({ key, shares: sharesWith(divider, percent / 100) })}
        onRest={() => moving && store(moving.key, moving.shares)}
        onReset={() => store(key, Array(shares.length).fill(1))}
      />
    );
  }

  return (
    <div ref={panel} className="tab-panel" role="tabpanel" aria-labelledby={`tab-${tab.id}`} hidden={!focusedPane}>
      {panes.map(({ pane, area }) => {
        const isFocused = pane.pane === focusedPane;
        return (
          <Activity key={pane.pane} mode={focusedPane && (isFocused || !isSingle) ? "visible" : "hidden"}>
            <Pane
              pane={pane}
              area={isSingle && isFocused ? WHOLE : area}
              isFocused={isFocused}
              isAlone={panes.length === 1}
            />
          </Activity>
        );
      })}
      {!isSingle && dividers.map(splitterFor)}
    </div>
  );
}
