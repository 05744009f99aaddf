// The page of someone who is signed in.
import { useEffect, useMemo } from "react";
import { takeKeyboard, useFocused } from "../layout/focus.ts";
import { openTerminal, openView, showTerminal } from "../layout/opening.ts";
import { Splitter } from "../layout/splitter.tsx";
import { isLoaded, layout, layoutError, refreshLayout } from "../layout/stored.ts";
import { PaneSwitcher, TabBar } from "../layout/tab-bar.tsx";
import { TabPanel } from "../layout/tab-panel.tsx";
import { followGateway } from "../live/follow.ts";
import { link } from "../live/link.ts";
import { terminals } from "../live/terminals.ts";
import { Sidebar } from "../sidebar/sidebar.tsx";
import { useStore } from "../support/store.ts";
import { counted } from "../support/text.ts";
import { KeyRow } from "../terminal/key-row.tsx";
import { Dialogs, ErrorState, Icon, IconButton, Loading, Menus } from "../ui/kit.ts";
import { announceAttention, callingTerminals } from "./attention.ts";
import { commandItem, hearShortcuts } from "./commands.tsx";
import { type Me, mayCall, type Workbench, WorkbenchContext } from "./context.ts";
import { clamp, hasSidebar, isDrawerOpen, isNarrow, SIDEBAR_PX, sidebarPx } from "./preferences.ts";
import { Welcome } from "./welcome.tsx";

const SIDEBAR_STEP_PX = 16;

function Alerts() {
  useStore(terminals);
  const calling = callingTerminals();
  const [first] = calling;
  return (
    <div className="alerts" role="status">
      {first && (
        <button
          type="button"
          className="alert"
          data-tone="warn"
          aria-label={`${counted(calling.length, "terminal")} to attend to`}
          onClick={() => showTerminal(first)}
        >
          <Icon name="bell" />
          {calling.length}
        </button>
      )}
      {useStore(link.status) === "lost" && (
        <button
          type="button"
          className="alert"
          data-tone="bad"
          title="The gateway cannot be reached. Try now"
          onClick={link.retry}
        >
          <span className="spinner" />
          Reconnecting
        </button>
      )}
    </div>
  );
}

function Stage() {
  const [now, error, { tab: active, pane }] = [useStore(layout), useStore(layoutError), useFocused()];
  const isReady = isLoaded(now);
  useEffect(() => {
    if (isReady && !isNarrow.get() && document.activeElement === document.body) takeKeyboard();
  }, [isReady]);
  if (!isReady)
    return error ? (
      <ErrorState title="Your tabs could not be loaded" error={error} retry={refreshLayout} />
    ) : (
      <Loading />
    );
  if (now.tabs.length === 0) return <Welcome />;
  // In an order of their own, so that moving a tab moves no pane in the document.
  return now.tabs
    .toSorted((a, b) => a.id.localeCompare(b.id))
    .map((tab) => <TabPanel key={tab.id} tab={tab} focusedPane={tab === active ? pane?.pane : undefined} />);
}

/** It stays mounted while it is hidden, since the palette offers the worktrees that it lists. */
function Side({ isOpen, narrow }: { isOpen: boolean; narrow: boolean }) {
  const width = useStore(sidebarPx);
  const sidebar = useMemo(() => <Sidebar />, []);
  return (
    <>
      <div className="side" hidden={!isOpen} style={narrow ? undefined : { width }}>
        {sidebar}
        {!narrow && (
          <Splitter
            label="Resize the sidebar"
            direction="row"
            value={width}
            range={SIDEBAR_PX}
            step={SIDEBAR_STEP_PX}
            valueAt={({ clientX }) => clientX}
            onMove={(px) => sidebarPx.set(clamp(px, SIDEBAR_PX))}
            onReset={() => sidebarPx.set(SIDEBAR_PX.usual)}
          />
        )}
      </div>
      {narrow && isOpen && (
        <button
          type="button"
          className="scrim"
          aria-label="Close the sidebar"
          onClick={() => isDrawerOpen.set(false)}
        />
      )}
    </>
  );
}

export function Frame({ me }: { me: Me }) {
  const workbench = useMemo<Workbench>(
    () => ({ me, can: (operation) => mayCall(me, operation), openView, openTerminal }),
    [me],
  );
  const narrow = useStore(isNarrow);
  const isSideOpen = useStore(narrow ? isDrawerOpen : hasSidebar);
  useEffect(announceAttention, []);
  useEffect(followGateway, []);
  useEffect(hearShortcuts, []);
  return (
    <WorkbenchContext value={workbench}>
      <div className="frame">
        <Side isOpen={isSideOpen} narrow={narrow} />
        <main inert={narrow && isSideOpen}>
          <div className="top-bar">
            {(narrow || !isSideOpen) && (
              <IconButton icon="sidebar" label="Show the sidebar" onClick={commandItem("sidebar").run} />
            )}
            <TabBar />
            <Alerts />
          </div>
          <PaneSwitcher />
          <div className="stage">
            <Stage />
          </div>
          {narrow && <KeyRow />}
        </main>
      </div>
      <Dialogs />
      <Menus />
    </WorkbenchContext>
  );
}
