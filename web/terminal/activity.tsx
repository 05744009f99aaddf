// How terminals are doing, in one small mark.
import type { TerminalView } from "../../src/api/operations/all.ts";
import { Icon, type IconName, type Tone } from "../ui/kit.ts";

/** The most pressing first. */
const STATES = ["attention", "waiting", "unknown", "working", "failed", "done", "exited", "idle"] as const;
type State = (typeof STATES)[number];

const LOOKS: Record<Exclude<State, "idle">, { label: string; tone: Tone; icon?: IconName }> = {
  attention: { label: "needs attention", tone: "warn", icon: "bell" },
  waiting: { label: "waiting", tone: "warn", icon: "waiting" },
  unknown: { label: "disconnected", tone: "bad", icon: "plug" },
  working: { label: "working", tone: "accent" },
  failed: { label: "failed", tone: "bad", icon: "alert" },
  done: { label: "done", tone: "good", icon: "check" },
  exited: { label: "exited", tone: "neutral", icon: "stop" },
};

function stateOf({ status, attention, activity, exit_code }: TerminalView): State {
  if (attention) return "attention";
  if (status === "exited") return exit_code ? "failed" : "exited";
  return status === "unknown" ? status : activity;
}

export function mostPressing(terminals: TerminalView[]): TerminalView | undefined {
  return terminals.toSorted((a, b) => STATES.indexOf(stateOf(a)) - STATES.indexOf(stateOf(b)))[0];
}

/** Of the most pressing of them. If all are idle, it is nothing. */
export function ActivityMark({ of, worded }: { of: TerminalView[]; worded?: boolean }) {
  const terminal = mostPressing(of);
  const state = terminal ? stateOf(terminal) : "idle";
  if (state === "idle") return null;
  const { label, tone, icon } = LOOKS[state];
  return (
    <span
      className="mark"
      data-state={state}
      data-tone={tone}
      role="img"
      aria-label={label}
      title={terminal?.attention?.message || label}
    >
      {icon ? <Icon name={icon} /> : <span className="spinner" />}
      {worded && <span className="mark-word">{label}</span>}
    </span>
  );
}
