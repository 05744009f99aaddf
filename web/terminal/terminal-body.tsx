// A pane's terminal, and what is said over it. Nothing that is said may resize it.
import "./terminal.css";
import { type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";
import type { TerminalView } from "../../src/api/operations/all.ts";
import { mutate } from "../api/query.ts";
import { closePanes } from "../layout/closing.tsx";
import { restart } from "../layout/opening.ts";
import { link } from "../live/link.ts";
import { useTerminal } from "../live/terminals.ts";
import { isLooking } from "../shell/attention.ts";
import { useWorkbench } from "../shell/context.ts";
import { useStore } from "../support/store.ts";
import { Button, Icon, type IconName, Message, type Tone, toastError } from "../ui/kit.ts";
import { FindBar, finding } from "./find-bar.tsx";
import type { Screen } from "./screen.ts";
import { hideScreen, showScreen } from "./screens.ts";

interface Props {
  pane: string;
  /** Undefined until one has been started for it. */
  id: string | undefined;
  isFocused: boolean;
  isStarting: boolean;
}

function Notice({ tone, icon, text, children }: { tone: Tone; icon: IconName; text: string; children?: ReactNode }) {
  return (
    <div className="notice" data-tone={tone} role="status">
      <Icon name={icon} />
      <span className="grow" title={text}>
        <Message text={text} />
      </span>
      {children}
    </div>
  );
}

function Exited({ pane, terminal, isStarting }: { pane: string; terminal: TerminalView; isStarting: boolean }) {
  const { can } = useWorkbench();
  const code = terminal.exit_code;
  // The gateway keeps no command's arguments, so only a shell can be started as it was.
  const action = terminal.command.length === 0 ? "Restart" : "New shell";
  const text = code === null ? "Ended unseen, as when its machine restarts." : `Exited with code ${code}.`;
  return (
    <Notice tone={code ? "bad" : "neutral"} icon={code ? "alert" : "stop"} text={text}>
      {can("terminals.create") && (
        <Button small icon="refresh" busy={isStarting} onClick={() => restart(pane, terminal)}>
          {action}
        </Button>
      )}
      <Button small onClick={() => closePanes([pane])}>
        Close
      </Button>
    </Notice>
  );
}

function OutOfReach({ terminal: { place } }: { terminal: TerminalView }) {
  const { can } = useWorkbench();
  return (
    <Notice tone="bad" icon="plug" text={`Disconnected from ${place.name}. Reconnecting; typing is not sent.`}>
      {place.kind === "host" && can("hosts.connect") && (
        <Button small onClick={() => mutate("hosts.connect", { host: place.id }).catch(toastError)}>
          Retry now
        </Button>
      )}
    </Notice>
  );
}

function Standing({ pane, id, isFocused, isStarting, screen }: Props & { screen: Screen }) {
  const { can } = useWorkbench();
  const terminal = useTerminal(id);
  const [linkStatus, refusal, isMisfit] = [useStore(link.status), useStore(screen.refusal), useStore(screen.isMisfit)];
  const isSeen = useStore(isLooking) && isFocused && linkStatus === "open";
  const [attentionTime, isLive] = [terminal?.attention?.time, terminal?.status === "live"];

  useEffect(() => {
    if (isSeen && attentionTime) screen.markSeen();
  }, [screen, isSeen, attentionTime]);

  useEffect(() => {
    if (isLive) screen.settleSize();
  }, [screen, isLive]);

  if (linkStatus === "lost")
    return <Notice tone="bad" icon="plug" text="Disconnected from the gateway. Reconnecting; typing is not sent." />;
  if (terminal?.status === "exited") return <Exited pane={pane} terminal={terminal} isStarting={isStarting} />;
  if (terminal?.status === "unknown") return <OutOfReach terminal={terminal} />;
  if (refusal) {
    return (
      <Notice tone="bad" icon="alert" text={refusal}>
        <Button small onClick={() => screen.watch()}>
          Try again
        </Button>
      </Notice>
    );
  }
  if (!id) return <span className="chip">Starting…</span>;
  if (!can("terminals.send")) return <span className="chip">Read only</span>;
  return (
    isMisfit && (
      <button type="button" className="chip" onClick={() => screen.claimSize()}>
        Sized for another window. Fit it here
      </button>
    )
  );
}

export function TerminalBody(props: Props) {
  const { pane, id } = props;
  const container = useRef<HTMLDivElement>(null);
  const [screen, setScreen] = useState<Screen>();
  const isFinding = useStore(finding)?.pane === pane;

  useLayoutEffect(() => {
    if (!container.current) return undefined;
    const shown = showScreen(pane, container.current);
    setScreen(shown);
    return () => hideScreen(shown);
  }, [pane]);

  useLayoutEffect(() => screen?.bind(id), [screen, id]);

  return (
    <div className="terminal-body">
      <div ref={container} className="screen-frame" />
      {screen && isFinding && <FindBar screen={screen} />}
      {screen && <Standing {...props} screen={screen} />}
    </div>
  );
}
