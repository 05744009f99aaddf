// Each case gives rows of [work, Holdfast's figure, the peer's, their ratio, the target, whether that is met].
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import load from "../../entry/load.cjs";
import { compare, median, milliseconds as ms, percentile, runProgram } from "../measure.js";
import { CLIENT, HOST, INSPECTED, inBox, inTurns, policyWith, timerIn, timerOf } from "./world.js";

const MIB_PER_DOWNLOAD = 512;
const CONNECTIONS = 1000;
const CLI = join(import.meta.dirname, "../../entry/holdfast.cjs");
const ratio = (ours, peer) => (ours / peer).toFixed(2);

async function withPeer(work) {
  const { SandboxManager } = await import("../peer/node_modules/@anthropic-ai/sandbox-runtime/dist/index.js");
  // It refuses an address of this machine, unless that is listed too.
  const network = { allowedDomains: [HOST, "192.31.196.1"], deniedDomains: [] };
  await SandboxManager.initialize({ network, filesystem: { denyRead: [], allowWrite: [], denyWrite: [] } });
  const command = `${CLIENT[0]} ${join(import.meta.dirname, "client.py")} ${HOST}`;
  const child = spawn(await SandboxManager.wrapWithSandbox(command), { shell: true });
  return work(timerOf(child)).finally(() => {
    child.stdin.end();
    return SandboxManager.reset();
  });
}

async function connect(runtime) {
  const outside = spawn(CLIENT[0], CLIENT.slice(1));
  const times = await inBox(runtime, { policy: policyWith() }, (plain) =>
    inBox(runtime, { policy: policyWith(INSPECTED) }, (judged) =>
      withPeer(async (peer) =>
        inTurns({ direct: timerOf(outside), spliced: await timerIn(plain), inspected: await timerIn(judged), peer }),
      ),
    ),
  );
  outside.stdin.end();
  const [direct, peer] = [median(times.direct), median(times.peer)];
  return ["spliced", "inspected"].flatMap((manner) => {
    const [ours, work] = [median(times[manner]), `a connection and a GET, ${manner}`];
    return [
      [work, ms(ours), `${ms(direct)}, direct`, ratio(ours, direct), "adds 1 ms", ours - direct <= 1],
      [work, ms(ours), `${ms(peer)}, sandbox-runtime`, ratio(ours, peer), "1.0", ours < peer],
    ];
  });
}

async function download(runtime) {
  const secrets = [{ name: "KEY", hosts: [HOST], value: "sk-0123456789abcdef" }];
  const rows = [];
  for (const [work, scheme, options, least] of [
    ["spliced", "http", { policy: policyWith() }, 300],
    ["spliced TLS", "https", { policy: policyWith() }, 300],
    ["inspected TLS, with a secret masked", "https", { policy: policyWith(INSPECTED), secrets }, 100],
  ]) {
    const command = ["/usr/bin/curl", "-fsS", "-o/dev/null", `${scheme}://${HOST}/${MIB_PER_DOWNLOAD}`];
    const env = { CURL_CA_BUNDLE: process.env.NODE_EXTRA_CA_CERTS };
    const times = await inBox(runtime, options, (box) =>
      compare({ rounds: 5, ours: () => box.run(command, { check: true }), peer: () => runProgram(command, env) }),
    );
    const [ours, peer] = [times.ours, times.peer].map((each) =>
      Math.round((MIB_PER_DOWNLOAD * 2 ** 20) / 1000 / median(each)),
    );
    rows.push([
      `a download, ${work}`,
      `${ours} MB/s`,
      `${peer} MB/s, direct`,
      ratio(peer, ours),
      `${least} MB/s`,
      ours >= least,
    ]);
  }
  return rows;
}

async function decide() {
  const { loadPolicy, Rules } = load("policy-tools");
  const attempts = [HOST, "x.n1.test", "unlisted.test"].map((host) => ({
    host,
    port: 443,
    programs: [{ path: "/usr/bin/curl" }],
  }));
  const [ours, peer] = [1000, 10].map((count) => {
    const rules = new Rules(loadPolicy(policyWith({}, count - 1)).policy.entries);
    return () => {
      for (let at = 0; at < 1000; at++) rules.judge(attempts[at % attempts.length]);
    };
  });
  const [many, few] = Object.values(await compare({ rounds: 100, ours, peer })).map(median);
  return [
    [
      "a decision among 1,000 endpoints",
      `${many.toFixed(1)} µs`,
      `${few.toFixed(1)} µs, among 10`,
      ratio(many, few),
      "1.2",
      many / few <= 1.2,
    ],
  ];
}

async function start(runtime, folder) {
  const policy = join(folder, "policy.yaml");
  const sections = {
    filesystem_policy: { read_only: ["/usr"], read_write: ["/sandbox"] },
    process: { run_as_user: "sandbox" },
  };
  fs.writeFileSync(policy, JSON.stringify({ ...policyWith(INSPECTED), ...sections }));
  const cli =
    (...flags) =>
    () =>
      runProgram([CLI, "run", ...flags, "--", "true"], { ...process.env, NODE_EXTRA_CA_CERTS: undefined });
  const library = (options) => () => runtime.run(["true"], { ...options, check: true });
  const rows = [];
  for (const [work, sides] of [
    ["runtime.run with a policy", { rounds: 300, ours: library({ policy }), peer: library({}) }],
    ["holdfast run with a policy", { rounds: 40, ours: cli("--policy", policy), peer: cli() }],
  ]) {
    const [ours, peer] = Object.values(await compare(sides)).map(median);
    rows.push([work, ms(ours), `${ms(peer)}, with none`, ratio(ours, peer), "adds 5 ms", ours - peer <= 5]);
  }
  return rows;
}

function supervisorMib() {
  const read = (pid, name) =>
    fs.existsSync(`/proc/${pid}/${name}`) ? fs.readFileSync(`/proc/${pid}/${name}`, "utf8") : "";
  const isIt = (pid) =>
    /^\d+$/.test(pid) && read(pid, "cmdline").includes(`supervisor.cjs\0${process.env.HOLDFAST_HOME}`);
  return Math.round(/VmRSS:\s+(\d+)/.exec(read(fs.readdirSync("/proc").find(isIt), "status"))[1] / 1024);
}

// Each asks for a gigabyte and reads none of it, so every buffer on the way fills.
const HOARD = `import socket, sys
links = [socket.create_connection(("${HOST}", 80)) for _ in range(${CONNECTIONS})]
for link in links: link.sendall(b"GET /1024 HTTP/1.1\\r\\nHost: ${HOST}\\r\\n\\r\\n")
for link in links: link.recv(1)
print(flush=True); sys.stdin.read()`;

const FLOOD = `import socket, threading
address = socket.gethostbyname("${HOST}")
def flood(port):
    while True:
        with socket.socket() as link: link.connect_ex((address, port))
for number in range(256): threading.Thread(target=flood, args=(80 + number % 2,)).start()`;

function crowd(runtime) {
  const options = { policy: policyWith(), detach: true };
  return inBox(runtime, options, async (box) => {
    const time = await timerIn(box);
    const calm = (await inTurns({ time }, { rounds: 10 })).time;
    const flooded = await inBox(runtime, options, async (flooder) => {
      await flooder.exec([CLIENT[0], "-c", FLOOD]);
      return (await inTurns({ time }, { warmUp: 200, rounds: 10 })).time;
    });
    const before = supervisorMib();
    const after = await inBox(runtime, options, async (hoarder) => {
      await (await hoarder.exec([CLIENT[0], "-c", HOARD], { stdin: true })).stdout[Symbol.asyncIterator]().next();
      await setTimeout(5000);
      return supervisorMib();
    });
    const [ours, peer] = [flooded, calm].map((times) => percentile(times, 99));
    return [
      [
        "the slowest 1% of GETs, while another box floods",
        ms(ours),
        `${ms(peer)}, in calm`,
        ratio(ours, peer),
        "100 ms",
        ours <= 100,
      ],
      [
        `the supervisor, with ${CONNECTIONS} stalled downloads`,
        `${after} MiB`,
        `${before} MiB, with none`,
        ratio(after, before),
        "adds 256 MiB",
        after - before <= 256,
      ],
    ];
  });
}

export const NETWORK_CASES = { connect, download, decide, start, crowd };
