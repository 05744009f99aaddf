// The pure parts of a terminal: its sequences, its picture and its activity.
import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Activity } from "../../src/hosts/terminals/activity.ts";
import { Emulator } from "../../src/hosts/terminals/emulator.ts";
import { Sequencer, withoutQueries } from "../../src/hosts/terminals/sequences.ts";

const SIZE = { cols: 20, rows: 6 };
const QUERIES = [
  "[c",
  "[0c",
  "[>c",
  "[5n",
  "[6n",
  "[?6n",
  "[?2026$p",
  "[4$p",
  "[>q",
  "[?u",
  "[18t",
  "[14t",
  "]11;?\x07",
  "]10;?\x1b\\",
  "]4;1;?\x07",
  "]52;c;?\x07",
  "P$qm\x1b\\",
  "P+q544e\x1b\\",
].map((text) => `\x1b${text}`);
const PAINT = [
  ..."text|é漢🙂|\r\n|0123456789abcdefghij".split("|"),
  ..."[31;44m|[0m|[2J|[3;4H|[K|[?1049h|[?1049l|[?25l|[?1002;1006h|[?2004h|[?1h|[2;5r|[4 q|[>4;2m|[22;0t|]0;a? title\x07"
    .split("|")
    .map((text) => `\x1b${text}`),
];

function write(emulator, bytes) {
  return new Promise((resolve) => emulator.write(bytes, resolve));
}

test("however output is cut, watchers get all of it but its queries", () => {
  const pieces = fc.array(fc.constantFrom(...QUERIES, ...PAINT), { maxLength: 20 });
  const property = fc.property(pieces, fc.infiniteStream(fc.integer({ min: 1, max: 9 })), (parts, lengths) => {
    const [sequencer, bytes] = [new Sequencer(), Buffer.from(parts.join(""))];
    let shown = "";
    for (let start = 0; start < bytes.length; ) {
      const piece = bytes.subarray(start, start + lengths.next().value);
      start += piece.length;
      shown += withoutQueries(sequencer.take(piece));
    }
    expect(shown).toBe(parts.map((part) => (QUERIES.includes(part) ? "\x18" : part)).join(""));
  });
  fc.assert(property, { seed: 9, numRuns: 500 });
});

test("taking a query out makes no other", () => {
  expect(withoutQueries(Buffer.from("\x1b[\x1b[c6n \u009b6n")).toString()).toBe("\x1b[\x186n \x18");
});

test("a picture puts a new terminal in the same state, so that later output has the same effect", async () => {
  const output = fc.array(fc.constantFrom(...PAINT), { maxLength: 12 }).map((parts) => parts.join(""));
  const property = fc.asyncProperty(output, async (before) => {
    const [original, copy] = [new Emulator(SIZE), new Emulator(SIZE)];
    await write(original, before);
    await write(copy, original.picture().paint);
    const probe = "\x1b[6n\x1b[?25$p\x1b[?1002$p\x1b[?1006$p\x1b[?2004$p\x1b[?1$p\x1bP$qr\x1b\\\x1b[?1049$p";
    const [ours, theirs] = await Promise.all([original, copy].map((each) => write(each, `X${probe}\r\n\n\nY`)));
    // A line that has been erased does not remember alike whether it had wrapped.
    const [shown, wanted] = [copy, original].map((each) => each.text(false).replace(/\s+/g, " ").trim());
    expect([theirs.answer, shown]).toEqual([ours.answer, wanted]);
  });
  await fc.assert(property, { seed: 9, numRuns: 200 });
});

test("the emulator hears signs, answers for colours, and will not be kept counting", async () => {
  const emulator = new Emulator(SIZE);
  emulator.colors = { foreground: "#102030", background: "#fafbfc" };
  const signals = [
    "9;Needs you",
    "9;4;3",
    "9;9;/tmp",
    "777;notify;Build;failed",
    "133;C",
    "133;D;2",
    "2;title",
    "11;?",
  ];
  expect(
    await write(
      emulator,
      `a\x1b[2b\x1b[2147483647b\x1b[2147483647S${signals.map((text) => `\x1b]${text}\x07`).join("")}\x07`,
    ),
  ).toEqual({
    signs: [
      { kind: "notification", text: "Needs you" },
      { kind: "progress", isBusy: true },
      { kind: "notification", text: "Build: failed" },
      { kind: "command" },
      { kind: "finished", status: 2 },
      { kind: "title", text: "title" },
      { kind: "bell" },
    ],
    answer: "\x1b]11;rgb:fafa/fbfb/fcfc\x1b\\",
  });
  await write(emulator, "e\u0301\x1b[9b\x1b#8");
  expect(emulator.text(true)).toBe("aaae\u0301");
});

describe("activity", () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => void vi.useRealTimers());

  /** Each step is a pause in ms, a number of seconds of output, a key, or a sign. */
  function after(...steps) {
    const activity = new Activity(() => {});
    for (const step of steps) {
      if (typeof step === "number") vi.advanceTimersByTime(step);
      else if (step.kind) activity.hear(step, !!step.isOld);
      else if (step.key) activity.typed(step.key === "Enter");
      for (let tenth = 0; tenth < 10 * (step.prints ?? 0); tenth++) {
        activity.output();
        vi.advanceTimersByTime(100);
      }
    }
    return [activity.state, activity.attention?.message].filter(Boolean).join(": ");
  }
  const [enter, key, bell, title] = [
    { key: "Enter" },
    { key: "a" },
    { kind: "bell" },
    (text) => ({ kind: "title", text }),
  ];

  test.for([
    ["idle", "after a prompt", [{ prints: 0.1 }]],
    [
      "idle",
      "while someone types",
      Array(20)
        .fill([key, { prints: 0.2 }])
        .flat(),
    ],
    ["working", "while output goes on", [enter, { prints: 2 }, 2000]],
    ["idle", "after a short command", [enter, { prints: 1 }, 3000]],
    ["waiting: Has gone quiet", "once long output stops", [enter, { prints: 5 }, 3000]],
    ["idle", "once someone has interrupted it", [enter, { prints: 5 }, key, { prints: 0.4 }, 3000]],
    ["waiting: Rang the bell", "at a bell, though it repaints", [enter, bell, { prints: 3 }]],
    ["idle", "at a bell that answers a key", [key, bell]],
    ["idle", "at a bell from before the gateway's start", [{ ...bell, isOld: true }]],
    ["waiting: Approve?", "at a notification and its bell", [{ kind: "notification", text: "Approve?" }, bell]],
    ["working", "once it has been answered", [bell, enter, { prints: 1 }]],
    ["working", "while its title spins, in silence too", [title("⠋ Fix the parser"), 60_000]],
    ["done: Done", "when its title stops spinning", [title("⠋ Fix"), 5000, title("✳ Fix"), { prints: 0.2 }]],
    ["waiting: [ ! ] Action Required", "when its title asks", [title("⠋ Fix"), title("[ ! ] Action Required")]],
    ["idle", "under a shell's title", [title("working@host: ~/done")]],
    [
      "done: Failed with 2",
      "when a long command ends",
      [{ kind: "command" }, { prints: 4 }, { kind: "finished", status: 2 }],
    ],
    ["done", "when a short one does", [{ kind: "command" }, { kind: "finished", status: 0 }]],
    [
      "done: Done",
      "when its progress is over",
      [{ kind: "progress", isBusy: true }, 9000, { kind: "progress", isBusy: false }],
    ],
  ])("is %s %s", ([wanted, , steps]) => expect(after(...steps)).toBe(wanted));
});
