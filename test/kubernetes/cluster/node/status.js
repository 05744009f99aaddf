// A Pod's status, from those of its containers.
import { NODE_ADDRESS } from "../addresses.js";

function phaseOf(statuses, hasEnded) {
  if (hasEnded) return statuses.every(({ state }) => state.terminated?.exitCode === 0) ? "Succeeded" : "Failed";
  return statuses.some(({ state, lastState }) => state.waiting && !lastState) ? "Pending" : "Running";
}

/** `previous` is the last that this gave for the Pod, from which the times are kept. */
export function statusOf(previous, { podIP, initContainerStatuses, containerStatuses, hasEnded }) {
  const now = new Date().toISOString();
  const condition = (type, holds, reason) => {
    const status = holds ? "True" : "False";
    const same = previous?.conditions.find((each) => each.type === type && each.status === status);
    return { type, status, reason: holds ? null : reason, lastTransitionTime: same?.lastTransitionTime ?? now };
  };
  const isReady = containerStatuses.every(({ ready }) => ready);
  const whyUnready = hasEnded ? "PodCompleted" : "ContainersNotReady";
  return {
    phase: phaseOf([...initContainerStatuses, ...containerStatuses], hasEnded),
    startTime: previous?.startTime ?? now,
    hostIP: NODE_ADDRESS,
    podIP,
    podIPs: podIP && [{ ip: podIP }],
    conditions: [
      condition(
        "Initialized",
        initContainerStatuses.every(({ ready }) => ready),
        "ContainersNotInitialized",
      ),
      condition("ContainersReady", isReady, whyUnready),
      condition("Ready", isReady, whyUnready),
    ],
    initContainerStatuses,
    containerStatuses,
  };
}
