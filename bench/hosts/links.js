// A terminal through the gateway's socket, against `ssh -tt` to the same server.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import * as fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { WebSocket } from "ws";
import { compare, median, milliseconds, percentile, runProgram, timed } from "../measure.js";
import { withHost } from "./world.js";

const KEYS = 400;
const KEY_PAUSE_MS = 10;
const ECHOING = "stty raw -echo; printf ready; exec cat";
const SHELL = "PS1='ready> ' exec sh";

/** What is typed into, and emits "data". */
function asTerminal(output, type) {
  const hears = (text) =>
    new Promise((resolve) => {
      let tail = "";
      output.on("data", function hear(bytes) {
        tail = tail.slice(-text.length) + bytes.toString("latin1");
        if (tail.includes(text)) resolve(output.off("data", hear));
      });
    });
  const exchange = (keys, text) => {
    const heard = hears(text);
    type(keys);
    return heard;
  };
  return { type, hears, exchange };
}

async function overSsh(server, script) {
  // Later releases hold keys back on purpose, which would flatter ours.
  const prompt = ["-o", "IgnoreUnknown=ObscureKeystrokeTiming", "-o", "ObscureKeystrokeTiming=no"];
  const child = spawn("ssh", ["-F", server.given.ssh_config, ...prompt, "-tt", "box", script]);
  const terminal = asTerminal(child.stdout, (keys) => child.stdin.write(keys));
  await terminal.hears("ready");
  return { ...terminal, end: () => child.kill() };
}

async function openSocket({ api, headers, call }) {
  const [socket, outputs] = [new WebSocket(`${api}/workbench`, { headers }), [null]];
  socket.on("message", (data, isBinary) => {
    if (!isBinary) return;
    const channel = data.readUInt32LE();
    outputs[channel].emit("data", data.subarray(4));
    setImmediate(() => socket.send(JSON.stringify({ type: "drawn", channel, bytes: data.length - 4 })));
  });
  await once(socket, "open");
  const start = async (script) => {
    const { id } = await call("POST", "/terminals", { host: "one", command: ["sh", "-c", script] });
    const channel = outputs.push(new EventEmitter()) - 1;
    const header = Buffer.from(Uint32Array.of(channel).buffer);
    const terminal = asTerminal(outputs[channel], (keys) => socket.send(Buffer.concat([header, Buffer.from(keys)])));
    socket.send(JSON.stringify({ type: "watch", channel, terminal: id }));
    await terminal.hears("ready");
    return terminal;
  };
  return { start, close: () => socket.terminate() };
}

async function measureFirstConnect({ server, call, addHost }) {
  let hosts = 0;
  const before = async () => {
    for (const { name } of (await call("GET", "/hosts")).items.slice(1)) await call("DELETE", `/hosts/${name}`);
    while (server.processes().length > 1) await setTimeout(5);
    fs.rmSync(server.path(".holdfast"), { recursive: true, force: true });
  };
  const peer = () => runProgram(["ssh", "-F", server.given.ssh_config, "box", "true"]);
  const times = await compare({ rounds: 20, before, peer, ours: () => addHost(`new-${++hosts}`) });
  const [ours, plain] = [median(times.ours), median(times.peer)];
  const verdict = ours <= 1.5 * plain + 200 ? "met" : "missed";
  return `First connect, with the upload: ${milliseconds(ours)}; a plain login ${milliseconds(plain)}; ratio ${(ours / plain).toFixed(2)} (1.5 x + 200 ms, ${verdict}).`;
}

async function measureEcho(circumstance, ours, peer) {
  const press = (terminal) => () => terminal.exchange("k", "k");
  const times = await compare({
    rounds: KEYS,
    ours: press(ours),
    peer: press(peer),
    before: () => setTimeout(KEY_PAUSE_MS),
  });
  const at = (rank) => [times.ours, times.peer].map((each) => percentile(each, rank));
  const [[mine, plain], tail] = [at(50), at(90)];
  const added = `${milliseconds(mine - plain)} more (2 ms, ${mine - plain <= 2 ? "met" : "missed"})`;
  return `Echo ${circumstance}: ${milliseconds(mine)}; ssh ${milliseconds(plain)}; ${added}. At the 90th percentile ${tail.map(milliseconds).join(" and ")}.`;
}

async function measureInterrupt(ours, peer) {
  const times = { ours: [], peer: [] };
  for (let round = 0; round < 10; round++) {
    for (const [side, terminal] of Object.entries({ ours, peer })) {
      terminal.type("yes\r");
      await setTimeout(1000);
      times[side].push(await timed(() => terminal.exchange("\x03", "ready> ")));
    }
  }
  return `From Ctrl-C to the prompt after \`yes\`: ${milliseconds(median(times.ours))}; ssh ${milliseconds(median(times.peer))}.`;
}

export function measureHosts(folder) {
  return withHost(folder, async (world) => {
    const { server, api, headers, addHost } = world;
    const notes = [await measureFirstConnect(world)];
    await addHost("one");
    const client = await openSocket(world);
    const [ours, shell] = [await client.start(ECHOING), await client.start(SHELL)];
    const [peer, peerShell] = [await overSsh(server, ECHOING), await overSsh(server, SHELL)];
    notes.push(await measureEcho("in calm", ours, peer));

    shell.type("yes\r");
    notes.push(await measureEcho("beside `yes`", ours, peer));
    await shell.exchange("\x03", "ready> ");

    const url = `${api}/hosts/one/files/content?path=/dev/zero`;
    const download = spawn("curl", ["-s", "-H", "@-", "-o", "/dev/null", url]);
    download.stdin.end(`authorization: ${headers.authorization}`);
    while (server.processes().filter(({ argv }) => argv[1] === "relay").length < 6) await setTimeout(5);
    notes.push(await measureEcho("beside a download", ours, peer));
    download.kill();

    notes.push(await measureInterrupt(shell, peerShell));
    for (const each of [peer, peerShell]) each.end();
    client.close();
    return notes;
  });
}
