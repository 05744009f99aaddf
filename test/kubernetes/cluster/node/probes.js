// Startup, readiness and liveness probes. One that fails is tried again sooner than a kubelet would, so that no test
// waits out a period, but it counts as failed only after as long.
import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { connect } from "node:net";
import { containerId, runtime } from "../layout.js";
import { attempt } from "../programs.js";
import { pause } from "./pause.js";
import { portNumber } from "./service-rules.js";

const SOONEST_MS = 40;

async function tryOnce({ folder, pod, container }, { httpGet, tcpSocket, exec, timeoutSeconds }) {
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  if (exec) {
    const command = [...runtime(folder), "exec", containerId(pod, container.name), ...exec.command];
    return (await attempt(command, { signal })).status === 0;
  }
  const place = { host: pod.status.podIP, port: portNumber((httpGet ?? tcpSocket).port, [container]), signal };
  if (tcpSocket) {
    const socket = connect(place);
    await once(socket, "connect");
    return !!socket.destroy();
  }
  const headers = Object.fromEntries((httpGet.httpHeaders ?? []).map(({ name, value }) => [name, value]));
  const options = { ...place, path: httpGet.path, headers, agent: false, rejectUnauthorized: false };
  const request = (httpGet.scheme === "HTTPS" ? https : http).get(options).on("error", () => {});
  const [response] = await once(request, "response");
  request.destroy();
  return response.statusCode < 400;
}

/** Yields true for each success, and false for each failure past the threshold. `target` is { folder, pod, container }. */
export async function* verdictsOf(target, probe, signal) {
  const periodMs = probe.periodSeconds * 1000;
  let failingSince = null;
  await pause((probe.initialDelaySeconds ?? 0) * 1000, signal);
  while (!signal.aborted) {
    const passed = await tryOnce(target, probe).catch(() => false);
    if (signal.aborted) return;
    failingSince = passed ? null : (failingSince ?? Date.now());
    const failingMs = passed ? 0 : Date.now() - failingSince;
    if (passed || failingMs >= (probe.failureThreshold - 1) * periodMs) yield passed;
    await pause(passed ? periodMs : Math.min(SOONEST_MS + failingMs / 10, periodMs), signal);
  }
}
