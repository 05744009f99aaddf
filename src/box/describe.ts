// Puts what was asked of a box and what was seen of it together, for its users.
import { HoldfastError } from "../api/errors.ts";
import type { BoxInfo } from "../api/types.ts";
import { Phase } from "../keeper/protocol.ts";
import { quoted } from "../support/text.ts";
import { mainWords } from "./commands.ts";
import type { Sighting } from "./lookout.ts";
import { describeNetwork } from "./network/spec.ts";
import type { BoxRecord, Intent } from "./store.ts";

type Condition = Pick<BoxInfo, "status"> &
  Partial<
    Pick<BoxInfo, "reason" | "exitCode" | "signal" | "timedOut" | "problem" | "pid" | "startedAt" | "finishedAt">
  >;

function iso(ms: number | null): string | null {
  return ms === null ? null : new Date(ms).toISOString();
}

function conditionOf(intent: Intent, seen: Sighting): Condition {
  if (intent.bootFailure && seen.generation < intent.generation) {
    return { status: "stopped", reason: "boot_failed", problem: intent.bootFailure };
  }
  switch (seen.kind) {
    case "none":
      // Only a box that has booted before is ever meant for a second generation.
      return intent.generation > 1 ? { status: "stopped", reason: "lost" } : { status: "created" };
    case "unknown":
      return { status: "unknown", problem: seen.problem };
    case "live": {
      const status = seen.state.phase === Phase.prepared ? "created" : seen.state.paused ? "paused" : "running";
      return { status, pid: seen.pid, startedAt: iso(seen.state.startedAt) };
    }
    case "ended": {
      const { reason, exit, problem = null, startedAt, finishedAt } = seen.ending;
      return { status: "stopped", reason, ...exit, problem, startedAt: iso(startedAt), finishedAt: iso(finishedAt) };
    }
  }
}

export function describe({ id, name, createdAt, spec, intent }: Omit<BoxRecord, "scope">, seen: Sighting): BoxInfo {
  const condition = conditionOf(intent, seen);
  return {
    id,
    name,
    status: condition.status,
    reason: condition.reason ?? null,
    exitCode: condition.exitCode ?? null,
    signal: condition.signal ?? null,
    timedOut: condition.timedOut ?? false,
    problem: condition.problem ?? null,
    pid: condition.pid ?? null,
    generation: condition.status === "unknown" ? intent.generation : seen.generation,
    image: spec.image?.name ?? "system",
    imageDigest: spec.image?.digest || null,
    driver: spec.driver,
    cmd: mainWords(spec),
    tty: spec.tty !== null,
    user: spec.user.name,
    cwd: spec.cwd,
    mounts: spec.mounts.map((mount) => ({ ...mount })),
    hide: [...spec.hide],
    writableGit: spec.writableGit,
    sshAgent: spec.sshAgent,
    limits: { ...spec.limits },
    labels: { ...spec.labels },
    network: spec.network && describeNetwork(spec.network),
    detach: intent.detach,
    autoRemove: spec.autoRemove,
    createdAt,
    startedAt: condition.startedAt ?? null,
    finishedAt: condition.finishedAt ?? null,
  };
}

/** Whether it has started, and still has its processes. */
export function isUp({ status }: BoxInfo): boolean {
  return status === "running" || status === "paused";
}

export function pausedError(name: string, verb: string): HoldfastError {
  return new HoldfastError("not_running", `Cannot ${verb} box ${quoted(name)}: it is paused. Resume it first.`);
}

export function notRunningError(verb: string, { name, status, problem }: BoxInfo): HoldfastError {
  if (status === "unknown") return unknownError(name, problem);
  if (status === "paused") return pausedError(name, verb);
  const state = status === "created" ? "it is not running yet. Start it first" : "it is stopped, not running";
  const wayOut = status === "created" ? "" : ". Its logs have the last output, and start runs it again";
  return new HoldfastError("not_running", `Cannot ${verb} box ${quoted(name)}: ${state}${wayOut}.`);
}

export function stoppingError(name: string, verb: string): HoldfastError {
  return new HoldfastError("not_running", `Cannot ${verb} box ${quoted(name)} while it stops. Wait for that.`);
}

export function spentError(name: string, verb: string): HoldfastError {
  return new HoldfastError(
    "spent",
    `Cannot ${verb} box ${quoted(name)}: it is not running as this handle knew it, so the handle is spent. ` +
      `Get a fresh one with runtime.get(${quoted(name)}).`,
  );
}

export function missingError(nameOrId: string): HoldfastError {
  return new HoldfastError("not_found", `There is no box ${quoted(nameOrId)}. \`holdfast ls\` lists those there are.`);
}

export function removedError(name: string): HoldfastError {
  return new HoldfastError("not_found", `Box ${quoted(name)} has been removed. Create a new one.`);
}

export function unknownError(name: string, problem: string | null): HoldfastError {
  return new HoldfastError(
    "unavailable",
    `The state of box ${quoted(name)} is unknown. ${problem} Try again, or end it with \`kill\` or a forced remove.`,
  );
}
