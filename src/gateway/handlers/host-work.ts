// A host's files and ports.
import { HoldfastError } from "../../api/errors.ts";
import { Forward, joinToPort } from "../../hosts/forward.ts";
import type { Machine } from "../../hosts/machine.ts";
import { Tunnel } from "../../remote/tunnel.ts";
import { WORK_ON_FILES } from "../../remote/work.ts";
import { invalid } from "../../support/failures.ts";
import type { Call, Handlers } from "../call.ts";
import { CALLER_LEFT } from "../failures.ts";
import { changeHost } from "../workbench/host-record.ts";
import { deskOf, findHost } from "../workbench/places.ts";
import { opened } from "./work.ts";

const MAX_FORWARDS = 100;
const MAX_DETAIL_CHARACTERS = 300;

/** It is audited first. */
async function machineForFiles(call: Call, { host, path }: { host: string; path: string }): Promise<Machine> {
  const machine = await (await findHost(call, host, "use")).bulk.machine();
  call.detail.path = path.slice(0, MAX_DETAIL_CHARACTERS);
  await call.auditAhead();
  return machine;
}

/** Throws unless that port can be listened on. For 0, it finds one. */
async function freePort(port: number): Promise<number> {
  const trial = await Forward.open(port, () => Promise.reject());
  trial.close();
  return trial.localPort;
}

export const HOST_WORK: Handlers<`hosts.${"listFiles" | "readFile" | "download" | "upload" | "ports" | "forward" | "unforward" | "dial"}`> =
  {
    "hosts.listFiles": async (call, input) =>
      WORK_ON_FILES["files.list"](await machineForFiles(call, input), input, call.signal),
    "hosts.readFile": async (call, input) =>
      WORK_ON_FILES["files.read"](await machineForFiles(call, input), input, call.signal),

    async "hosts.download"(call, input) {
      return opened((await machineForFiles(call, input)).files.createReadStream(input.path, { signal: call.signal }));
    },

    async "hosts.upload"(call, input) {
      const { files } = await machineForFiles(call, input);
      await files.write(input.path, call.carried.body ?? "", { mode: input.mode, signal: call.signal });
      return {};
    },

    async "hosts.ports"(call, { host }) {
      const machine = await (await findHost(call, host, "use")).bulk.machine();
      return { items: (await machine.listeningPorts()).map((port) => ({ port })) };
    },

    async "hosts.forward"(call, { host, port, local_port }) {
      const held = await findHost(call, host, "use");
      const shown = () => held.view.forwards.find((forward) => forward.port === port);
      const present = shown();
      if (present && (local_port ?? present.local_port) === present.local_port) return present;
      // On this machine, a forward that took the port's own number would lead to itself.
      const preferred = held.record.destination === null ? 0 : port;
      if (local_port === port && preferred === 0)
        throw invalid("That port is on this machine already. Choose another local port.");
      const localPort = await (local_port ? freePort(local_port) : freePort(preferred).catch(() => freePort(0)));
      Object.assign(call.detail, { port, local_port: localPort });
      await call.change((queries) =>
        changeHost(queries, held.row.id, ({ forwards }) => {
          const others = forwards.filter((forward) => forward.port !== port);
          if (others.length < MAX_FORWARDS) return { forwards: [...others, { port, localPort }] };
          throw new HoldfastError("limit_exceeded", `The host has ${MAX_FORWARDS} forwards. End some.`);
        }),
      );
      await deskOf(call).refresh();
      return shown() ?? { port, local_port: localPort, problem: null };
    },

    async "hosts.unforward"(call, { host, port }) {
      const { row } = await findHost(call, host, "use");
      call.detail.port = port;
      await call.change((queries) =>
        changeHost(queries, row.id, ({ forwards }) => ({
          forwards: forwards.filter((forward) => forward.port !== port),
        })),
      );
      await deskOf(call).refresh();
      return {};
    },

    async "hosts.dial"(call, { host, port }) {
      const held = await findHost(call, host, "use");
      call.detail.port = port;
      await call.audit();
      const far = await held.dial(port, call.signal);
      return {
        abandon: () => far.destroy(),
        async serve(webSocket, socket) {
          const tunnel = new Tunnel(webSocket, socket);
          joinToPort(tunnel, far);
          const cut = () => call.signal.reason === CALLER_LEFT || [tunnel, far].map((end) => end.destroy());
          if (call.signal.aborted) cut();
          call.signal.addEventListener("abort", cut);
          await new Promise((resolve) => tunnel.once("close", resolve));
          // A WebSocket has no half-close, so nobody is left to hear what the server still has to say.
          far.end(() => far.destroy());
        },
      };
    },
  };
