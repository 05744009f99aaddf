// One pane: a header, over a terminal, a view, or the choice of either.
import { useMemo } from "react";
import type { Pane as StoredPane } from "../../src/api/operations/terminals.ts";
import { link } from "../live/link.ts";
import { placeOf } from "../live/sites.ts";
import { useTerminal } from "../live/terminals.ts";
import { Boundary } from "../shell/boundary.tsx";
import { commandItem } from "../shell/commands.tsx";
import { useWorkbench, type View } from "../shell/context.ts";
import { useOpenings, useRunning } from "../shell/openings.ts";
import { Picker } from "../shell/picker.tsx";
import { worktreeViews } from "../sidebar/menus.tsx";
import { useStore } from "../support/store.ts";
import { ActivityMark } from "../terminal/activity.tsx";
import { screenIn } from "../terminal/screens.ts";
import { TerminalBody } from "../terminal/terminal-body.tsx";
import { Badge, ErrorState, Icon, IconButton, Menu, type MenuItems } from "../ui/kit.ts";
import { kindOf } from "../views/registry.tsx";
import { closePanes, endTerminal } from "./closing.tsx";
import { DropZone, draggable } from "./dragging.tsx";
import { showPane, toggleZoom, zoomedPane } from "./focus.ts";
import { type Area, styleOf } from "./geometry.ts";
import { labelOfPane, terminalIn } from "./labels.ts";
import { movePane, openEmpty, openSibling, startIn, starts } from "./opening.ts";
import { boundTo, editLayout, layout } from "./stored.ts";
import { replacePane } from "./tree.ts";

const MISSED = "Some earlier output came too fast, or in too long an outage, to be kept.";

interface PaneProps {
  pane: StoredPane;
  area: Area;
  isFocused: boolean;
  /** It is the only pane of its tab. */
  isAlone: boolean;
}

function Header({ pane, isAlone }: Pick<PaneProps, "pane" | "isAlone">) {
  const { can } = useWorkbench();
  const [id, terminal, { icon, title, detail }] = [pane.pane, terminalIn(pane), labelOfPane(pane)];
  const isZoomed = useStore(zoomedPane) === id;
  const items: MenuItems = [
    !!terminal && commandItem("find"),
    { label: "Open something to the right…", icon: "split-right", run: () => openEmpty({ pane: id, side: "right" }) },
    { label: "Open something below…", icon: "split-down", run: () => openEmpty({ pane: id, side: "down" }) },
    !isAlone && { label: "Move to a new tab", icon: "external", run: () => movePane(pane, "tab") },
    "-",
    ...(terminal?.worktree ? worktreeViews(placeOf(terminal.place), terminal.worktree, "row") : []),
    "-",
    commandItem("closePane"),
    terminal &&
      can("terminals.close") && {
        label: "End terminal",
        icon: "trash",
        danger: true,
        run: () => endTerminal(terminal),
      },
  ];
  return (
    <header className="pane-header">
      <div className="pane-label" {...draggable((target) => movePane(pane, target))}>
        <Icon name={icon} />
        <h2 className="truncate">{title}</h2>
        {detail && <span className="truncate">{detail}</span>}
        <ActivityMark of={terminal ? [terminal] : []} worded />
        {!!terminal?.missed_bytes && (
          <span title={MISSED}>
            <Badge>gap</Badge>
          </span>
        )}
      </div>
      <div className="pane-actions">
        <IconButton className="roomy" icon="split-right" label="Split right" onClick={() => openSibling("row")} />
        <IconButton className="roomy" icon="split-down" label="Split down" onClick={() => openSibling("column")} />
        {!isAlone && (
          <IconButton
            className="roomy"
            icon={isZoomed ? "unzoom" : "zoom"}
            label="Zoom"
            aria-pressed={isZoomed}
            onClick={() => toggleZoom(id)}
          />
        )}
        <Menu label="Pane actions" items={items} />
        <IconButton icon="close" label="Close pane" onClick={() => closePanes([id])} />
      </div>
    </header>
  );
}

function ViewBody({ pane, view }: { pane: string; view: View }) {
  const { Body } = kindOf(view);
  const replace = (view: View) => void editLayout((tabs) => replacePane(tabs, pane, { pane, view }));
  return (
    <div className="view-body">
      <Body view={view} replace={replace} close={() => void closePanes([pane])} />
    </div>
  );
}

function Choice() {
  const [openings, running] = [useOpenings(), useRunning()];
  const entries = openings.toSpliced(openings.findLastIndex(({ icon }) => icon === "terminal") + 1, 0, ...running);
  return (
    <div className="choice">
      <Picker label="Open in this pane" entries={entries} />
    </div>
  );
}

export function Pane({ pane, area, isFocused, isAlone }: PaneProps) {
  const id = pane.pane;
  const bound = boundTo(useStore(layout), pane.view ? undefined : id);
  const [terminal, start, linkStatus] = [useTerminal(bound), useStore(starts).get(id), useStore(link.status)];
  // Each answer of the gateway has new objects, and a view is drawn again only if it has really changed.
  const viewText = JSON.stringify(pane.view);
  const viewBody = useMemo(() => viewText && <ViewBody pane={id} view={JSON.parse(viewText)} />, [id, viewText]);
  const isStarting = !!start && !start.error;
  // A terminal is bound before it has started, and until then it could only be called unknown.
  const shown = isStarting && terminal?.status !== "exited" ? undefined : bound;
  const standing = linkStatus === "open" && terminal ? terminal.status : "unknown";
  const status = shown ? standing : start && (isStarting ? "starting" : "failed");

  function body() {
    if (viewBody) return viewBody;
    if (!status) return <Choice />;
    if (start && status === "failed")
      return (
        <ErrorState
          title="The terminal could not be started"
          error={start.error}
          retry={() => startIn(id, start.launch)}
        />
      );
    return <TerminalBody pane={id} id={shown} isFocused={isFocused} isStarting={isStarting} />;
  }

  return (
    <section
      className="pane"
      style={styleOf(area)}
      tabIndex={-1}
      aria-label={labelOfPane(pane).title}
      aria-current={isFocused}
      data-pane={id}
      data-terminal={shown}
      data-view={pane.view?.kind}
      data-status={status}
      data-activity={terminal?.activity}
      onPointerDownCapture={() => showPane(id)}
      onFocus={({ target, currentTarget }) => {
        showPane(id);
        if (target === currentTarget) screenIn(id)?.emulator.focus();
      }}
    >
      <Header pane={pane} isAlone={isAlone} />
      <Boundary key={pane.view?.kind}>{body()}</Boundary>
      <DropZone pane={id} />
    </section>
  );
}
