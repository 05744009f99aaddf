import type { ReactNode } from "react";

export type Tone = "neutral" | "accent" | "good" | "warn" | "bad";

const TONES: Record<string, Tone> = {
  connected: "good",
  running: "good",
  succeeded: "good",
  connecting: "warn",
  creating: "warn",
  paused: "warn",
  pending: "warn",
  removing: "warn",
  unknown: "warn",
  untrusted: "warn",
  disconnected: "bad",
  failed: "bad",
  refused: "bad",
};

/** For the status of a host, a box or a setup. */
export function toneOf(status: string): Tone {
  return TONES[status] ?? "neutral";
}

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }) {
  return (
    <span className="badge" data-tone={tone}>
      {children}
    </span>
  );
}

export function StatusDot({ status, tone = toneOf(status) }: { status: string; tone?: Tone }) {
  return <span className="dot" data-tone={tone} role="img" aria-label={status} title={status} />;
}
