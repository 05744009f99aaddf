// What the keeper's targets start from: a script for each conversation that it knows, and one for each finding.
// keeper/script.c has their format, and docs/protocol.md the payloads.
import * as fs from "node:fs";
import { join } from "node:path";

const [SEND, FRAME, FLOOD, CONNECT, SHUT, HANG_UP, THROTTLE, WAIT, DIE, CALL] = Array(10).keys();
const [CLIENT, OUTPUT, INPUT, PROGRAM, DATAGRAMS, ASKER, PORT, LIFELINE] = Array(8).keys();
const [IN_A_BOX, WITHOUT_NETWORK, IN_A_POD, RELAY] = Array(4).keys();
const [CALL_CONNECT, CALL_SENDTO, CALL_SOCKET, CALL_BIND] = Array(4).keys();

const protocol = fs.readFileSync(join(import.meta.dirname, "../../keeper/serve/protocol.h"), "utf8");
const port = fs.readFileSync(join(import.meta.dirname, "../../keeper/vm/port.h"), "utf8");
const NUMBERS = new Map([...(protocol + port).matchAll(/(\w+) = (\d+)/g)].map(([, name, value]) => [name, +value]));

/** Numbers are bytes, and names in capitals are the keeper's constants. */
function bytes(...parts) {
  const encode = (part) =>
    Buffer.from(typeof part === "number" ? [part] : NUMBERS.has(part) ? [NUMBERS.get(part)] : part);
  return Buffer.concat(parts.flat(Infinity).map(encode));
}
const integer = (width) => (value) =>
  Array.from({ length: width }, (_, i) => Number((BigInt(value) >> BigInt(8 * i)) & 255n));
const [u16, u32, u64] = [2, 4, 8].map(integer);
const counted = (width, ...parts) => [width(bytes(parts).length), parts];
const text = (value) => counted(u32, value);
const texts = (...values) => [u32(values.length), values.map(text)];
const wire = (type, channel, ...payload) => [u32(bytes(payload).length), u32(channel), type, payload];

const send = (kind, index, ...parts) => [SEND, kind, index, counted(u16, parts)];
const flood = (kind, index, times, ...parts) => [FLOOD, kind, index, u16(times), counted(u16, parts)];
const frameTo =
  (kind, index) =>
  (type, channel, ...payload) => [FRAME, kind, index, type, channel, counted(u16, payload)];
const [first, second, third] = [0, 1, 2].map((index) => frameTo(CLIENT, index));
const guest = frameTo(PORT, 0);
const connect = (listener = 0) => [CONNECT, 0, listener];
const greet = (client, rights = 15) => [connect(), client("HELLO", 0, u32(1), u32(rights))];
const throttle = (kind, index, room) => [THROTTLE, kind, index, u16(room)];
const wait = (ms) => [WAIT, 0, 0, u16(ms)];
const die = (child, code) => [DIE, 0, child, code];
const call = (which, ...memory) => [CALL, 0, which, counted(u16, memory)];

function command({ program = "PROGRAM_COMMAND", terminal = 0, timeoutMs = 0, tethered = 0 } = {}) {
  const start = [program, "STDIN_OPEN", terminal, u32(80), u32(24), u64(timeoutMs), u32(0), u32(0), text("/"), 0];
  return [start, texts("sh", "-c"), texts("A=b"), u32(1), u32(7), tethered, text(""), 1];
}
const attachment = (id, pacing, key = 1) => [text(id), u64(key), pacing, u32(1000), u64(0), u64(0), u64(0)];
const spawn = (channel, id, pacing, options) => first("SPAWN", channel, attachment(id, pacing), command(options));
const started = [greet(first), first("START", 1, command())];

const query = (type, ...labels) => [
  7,
  9,
  1,
  0,
  0,
  1,
  Array(6).fill(0),
  labels.map((label) => [label.length, label]),
  0,
  0,
  type,
  0,
  1,
];
const v4 = (portNumber, ...address) => [2, 0, u16(portNumber).reverse(), address, u64(0)];
const lookUp = send(DATAGRAMS, 0, query(1, "example", "test"));
const dial = call(CALL_CONNECT, v4(443, 198, 18, 1, 0));
const revise = (client, revision) => client("REVISE", 3, u64(revision), 1, u32(1), u32(5432), texts("/bin/sh"));
const supervised = [greet(first), first("SUPERVISE", 1, u64(0), u64(1)), first("APPLIED", 1, u64(0), text(""))];
const carried = [greet(second, 4), second("CARRY", 1, u64(1), u64(1), u64(1), u64(1))];
const exchange = [
  send(CLIENT, 1, "down"),
  throttle(CLIENT, 1, 2),
  send(PROGRAM, 0, "upward"),
  throttle(CLIENT, 1, 0xffff),
];
const ready = [guest("TO_HOST_REPORT", 0, "skipped\n"), guest("TO_HOST_READY", 0), greet(first)];
const state = (phase) => wire("STATE", 0, u64(1), phase, 0, 0, 0, 0, u64(0), u64(0), 0);

const SEEDS = {
  frames: {
    "a command's life": [
      [WITHOUT_NETWORK, started, spawn(2, "a", "PACED"), first("INPUT", 2, u64(0), "in"), send(OUTPUT, 2, "out")],
      [first("ACK", 2, "STDOUT", u64(3)), throttle(INPUT, 1, 1), first("INPUT", 2, u64(1), "nput")],
      [first("INPUT_END", 2, u64(5)), throttle(INPUT, 1, 99), first("LIST", 3), first("CENSUS", 3, text("a"))],
      [first("MEASURE", 3), first("CLOSE_OUTPUT", 3, text("a"), u32(1)), first("SIGNAL", 3, text("a"), u32(15))],
      [die(1, 0), first("DETACH", 2, 1), first("STOP", 3, u32(100)), wait(200), first("STATUS", 3)],
    ],
    "a flooded terminal": [
      [
        IN_A_BOX,
        started,
        spawn(2, "t", "VIEWING", { terminal: 1, tethered: 1 }),
        first("RESIZE", 3, text("t"), u32(9), u32(9)),
      ],
      [flood(OUTPUT, 2, 12_000, "\x1b[?1049h", "x".repeat(92)), first("ACK", 2, "STDOUT", u64(65536))],
      [first("INPUT", 2, u64(0), "line"), first("INPUT_END", 2, u64(4))],
    ],
    "a lost link": [
      [WITHOUT_NETWORK, started, spawn(2, "a", "PACED", { timeoutMs: 5000 }), throttle(CLIENT, 0, 20)],
      [send(OUTPUT, 3, "more than it takes"), HANG_UP, CLIENT, 0, greet(first, 3), spawn(2, "a", "PACED")],
      [greet(second, 1), second("ATTACH", 1, attachment("main", "SNAPSHOT")), second("STOP", 2, u32(0)), wait(6000)],
    ],
    "frames in pieces": [
      RELAY,
      connect(),
      send(CLIENT, 0, u32(8), 0),
      send(CLIENT, 0, 0, 0, 0, "HELLO", u32(1), u32(15), wire("LINGER", 1, u64(5))),
    ],
    "a pause and a freeze": [
      [
        WITHOUT_NETWORK,
        started,
        first("PAUSE", 2),
        spawn(3, "f", "PACED", { program: "PROGRAM_FILES" }),
        first("FREEZE", 4),
      ],
      [
        first("RESUME", 2),
        spawn(5, "a", "FOLLOWING"),
        spawn(6, "b", "PACED"),
        first("DETACH", 6, 0),
        first("THAW", 2, u32(4)),
      ],
      send(LIFELINE, 0, "S"),
    ],
    "no descriptors left": [
      [WITHOUT_NETWORK, started, spawn(2, "a", "PACED"), HANG_UP, INPUT, 1, first("INPUT", 2, u64(0), "unread")],
      [
        Array(64).fill(connect()),
        spawn(3, "b", "PACED"),
        first("FREEZE", 4),
        wait(21_000),
        first("CENSUS", 5, text("a")),
      ],
    ],
    "a Pod's resolver must not spin with no descriptors left": [IN_A_POD, Array(64).fill(connect(2))],
    "a watcher who tries to act": [
      [
        IN_A_BOX,
        started,
        HANG_UP,
        CLIENT,
        0,
        greet(first, 1),
        first("HELLO", 0, u32(1), u32(15)),
        spawn(2, "a", "FOLLOWING"),
      ],
    ],
    "a connection that is carried": [
      [
        IN_A_BOX,
        supervised,
        lookUp,
        dial,
        carried,
        exchange,
        SHUT,
        PROGRAM,
        0,
        SHUT,
        CLIENT,
        1,
        first("CLOSED", 1, u64(1), 1),
      ],
    ],
    "revisions and terms": [
      [IN_A_BOX, supervised, greet(second), revise(second, 1), first("APPLIED", 1, u64(1), text("no port"))],
      [call(CALL_CONNECT, v4(5432, 127, 0, 0, 1)), first("DENY", 1, u64(1), u32(13))],
      [
        call(CALL_CONNECT, 10, 0, 0, 80, u32(0), 0xfd, Array(15).fill(1), u32(0)),
        greet(third),
        third("SUPERVISE", 1, u64(5)),
      ],
      [second("FENCE", 4, u64(5), u64(1)), revise(second, 2), wait(11_000)],
    ],
    "a Pod's lookups and connection": [
      [IN_A_POD, supervised, connect(2), send(ASKER, 0, 0, bytes(query(1, "a")).length, query(1, "a"), 0, 12)],
      [
        call(CALL_SENDTO, v4(53, 127, 0, 0, 53), query(28, "b")),
        call(CALL_SOCKET, 0),
        call(CALL_BIND, 0),
        dial,
        dial,
        carried,
      ],
      [exchange, SHUT, CLIENT, 1, first("CLOSED", 1, u64(1), 1), first("ABORT", 2)],
    ],
  },
  vm: {
    "a lane's life": [
      [ready, first("START", 1, command({ timeoutMs: 50_000 })), guest("LANE_DATA", 1, state("PHASE_RUNNING"))],
      [flood(CLIENT, 0, 2000, wire("STATUS", 2)), guest("LANE_CREDIT", 1, u32(4096)), throttle(CLIENT, 0, 5)],
      [guest("LANE_DATA", 1, state("PHASE_ENDED")), guest("LANE_END", 1), throttle(CLIENT, 0, 0xffff), SHUT, CLIENT, 0],
      [guest("LANE_CLOSE", 1), guest("TO_HOST_FINISHED", 0)],
    ],
    "supervisors and the agent": [
      [
        ready,
        first("SUPERVISE", 1, u64(0), u64(1)),
        greet(second),
        revise(second, 1),
        first("APPLIED", 1, u64(1), text("")),
      ],
      [guest("LANE_DATA", 2, wire("REVISED", 3, text(""))), second("FENCE", 4, u64(1), u64(1)), wait(7000)],
      [
        guest("TO_HOST_SUMMON", 0),
        guest("TO_HOST_WANT_AGENT", 0),
        send(OUTPUT, 0, "console"),
        guest("TO_HOST_ENDED", 0),
      ],
    ],
    "virtiofsd must not be signalled once it is reaped": [ready, die(1, 0), guest("TO_HOST_ENDED", 0)],
    "the agent must wait when no descriptors are left": [
      ready,
      Array(64).fill(connect()),
      guest("TO_HOST_WANT_AGENT", 0),
    ],
    "a guest that stops reading": [
      [ready, throttle(PORT, 0, 0), guest("LANE_CREDIT", 1, u32(400_000)), flood(CLIENT, 0, 30_000, wire("STATUS", 2))],
      [flood(PORT, 0, 100, wire("LANE_DATA", 1, wire("OUTPUT", 2, 0, "x".repeat(90)))), throttle(PORT, 0, 0xffff)],
    ],
  },
  dns: {
    "a name": query(1, "Example", "test"),
    "a name, for IPv6": query(28, "a_b-c", "test"),
    localhost: query(1, "app", "localhost"),
    "a name that is too long": query(1, ...Array(7).fill("a".repeat(63))),
    "the longest name": query(28, ...[63, 63, 63, 61].map((length) => "a".repeat(length))),
  },
  modes: { "an editor": "text\x1b[?1049;25l\x1b=\x1b[?1000;1006;2004h\x1b[0m\x1b>\x1bc\x1b[?7l" },
};

export const TARGETS = Object.keys(SEEDS);

/** Returns the files' paths. */
export function writeSeeds(target, folder) {
  fs.mkdirSync(folder, { recursive: true });
  return Object.entries(SEEDS[target]).map(([name, script]) => {
    fs.writeFileSync(join(folder, name), bytes(script));
    return join(folder, name);
  });
}
