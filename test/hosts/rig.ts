// Real SSH hosts for a gateway, and the ways of using their terminals.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import xterm from "@xterm/headless";
import { expect, onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { tempFolder } from "../support/machine.ts";
import { startSshd } from "./sshd.js";

/** For `testWith`. */
export const SSH = ["ssh", "sshd", "unshare"];

/** As `startSshd`, until the test ends. `given` is the input of hosts.create, less a name. */
export async function startHost({ atEnd = onTestFinished, ...options } = {}) {
  const server = await startSshd(tempFolder("", atEnd), options);
  atEnd(() => server.stop());
  return {
    ...server,
    /** Runs a script there, over an ssh of its own. */
    async run(script) {
      const running = promisify(execFile)("ssh", ["-F", server.given.ssh_config, "box", "sh -e"]);
      running.child.stdin.end(script);
      return (await running).stdout.trim();
    },
    /** The processes that its relays have started in terminals. */
    shells() {
      const all = server.processes();
      const relays = all.filter(({ argv }) => argv.includes("relay")).map(({ pid }) => pid);
      return all.filter(({ parent, env }) => relays.includes(parent) && env.HOLDFAST_TERMINAL);
    },
  };
}

/** Adds it, and checks that it is connected. */
export async function addHost(caller, name, server, more = {}) {
  const host = await caller.call("hosts.create", { name, ...server.given, ...more });
  expect(host).toMatchObject({ status: "connected", problem: null });
  return host;
}

export function hostStatus(caller, host) {
  return expect.poll(async () => (await caller.call("hosts.get", { host })).status, { interval: 50 });
}

export async function newTerminal(caller, input) {
  const made = await caller.call("terminals.create", input);
  const terminal = made.id;
  const get = () => caller.call("terminals.get", { terminal });
  const shows = async (text) => {
    const { met } = await caller.call("terminals.wait", { terminal, until: "text", text });
    const { text: all } = await caller.call("terminals.read", { terminal });
    if (!met) await expect.poll(read, { interval: 100 }).toContain(text);
    return all;
  };
  const read = async (more = {}) => (await caller.call("terminals.read", { terminal, ...more })).text;
  const send = (text, enter = false) => caller.call("terminals.send", { terminal, text, enter });
  return {
    ...made,
    get,
    read,
    send,
    shows,
    /** Resolves once that text is shown, which the line's own echo must not have. */
    enter: (line, text) => send(`${line}\r`).then(() => shows(text)),
    becomes: (wanted) => expect.poll(get, { interval: 50 }).toMatchObject(wanted),
    close: (more = {}) => caller.call("terminals.close", { terminal, ...more }),
  };
}

/** A client of the workbench's socket, with an emulator for each terminal that it watches. */
export async function openSocket(url, caller) {
  const headers = { authorization: `Bearer ${caller.token}` };
  const socket = new WebSocket(`${url}/api/v1/orgs/${caller.org}/workbench`, { headers });
  onTestFinished(() => socket.terminate());
  const [messages, panes] = [[], new Map()];
  const say = (message) => socket.send(JSON.stringify(message));
  socket.on("message", (data, isBinary) => {
    if (isBinary) return panes.get(data.readUInt32LE()).show(data.subarray(4));
    const message = JSON.parse(data);
    messages.push(message);
    const { screen } = panes.get(message.channel) ?? {};
    if (message.type === "screen") screen.write("\x1bc");
    if (message.type === "screen" || message.type === "size")
      screen.write("", () => screen.resize(message.cols, message.rows));
  });
  await once(socket, "open");
  return {
    socket,
    messages,
    say,
    watch(terminal) {
      const [channel, screen] = [panes.size + 1, new xterm.Terminal({ allowProposedApi: true, scrollback: 5000 })];
      const pane = {
        channel,
        screen,
        bytes: 0,
        /** What this emulator would have typed. */
        answers: "",
        draws: true,
        show(bytes) {
          pane.bytes += bytes.length;
          screen.write(bytes, () => pane.draws && say({ type: "drawn", channel, bytes: bytes.length }));
        },
        text() {
          const { active } = screen.buffer;
          const lines = Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString(true));
          return lines
            .map((line) => line.trimEnd())
            .join("\n")
            .trimEnd();
        },
        shows: (text) => expect.poll(pane.text).toContain(text),
        type: (text) => socket.send(Buffer.concat([Buffer.from(Uint32Array.of(channel).buffer), Buffer.from(text)])),
        told: (type) => messages.filter((message) => message.channel === channel && message.type === type),
      };
      screen.onData((text) => {
        pane.answers += text;
      });
      panes.set(channel, pane);
      say({ type: "watch", channel, terminal });
      return pane;
    },
  };
}
