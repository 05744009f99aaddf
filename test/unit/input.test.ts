// What people type and save.
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseEnvFile } from "../../src/cli/env-file.ts";
import { DetachScanner, parseDetachKeys, withPlainKeys } from "../../src/cli/foreground/detach-keys.ts";
import { ScreenModes } from "../../src/cli/foreground/screen-modes.ts";
import { parseMount } from "../../src/cli/values.ts";
import { parseDuration } from "../../src/support/durations.ts";
import { printable } from "../../src/support/text.ts";
import { openRuntime } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";

const ENV_FILE = `# a comment\n\nA=1 # one\n  export B = two words  \nC="  quoted # kept " # dropped\nD='it"s' # isn't it\nE=a=b#c\nF\nG=\nH="é\n2"`;
const ASSIGNED = Object.entries({
  A: "1",
  B: "two words",
  C: "  quoted # kept ",
  D: 'it"s',
  E: "a=b#c",
  F: undefined,
  G: "",
  H: "é\n2",
});

test.each([
  ["as it is", Buffer.from(ENV_FILE)],
  ["with a BOM and CRLF", Buffer.from(`\ufeff${ENV_FILE.replaceAll("\n", "\r\n")}\r\n`)],
  ["with CR alone", Buffer.from(ENV_FILE.replaceAll("\n", "\r"))],
  ["in UTF-16", Buffer.from(`\ufeff${ENV_FILE}`, "utf16le")],
  ["in big-endian UTF-16", Buffer.from(`\ufeff${ENV_FILE}`, "utf16le").swap16()],
])("an env file reads the same %s", (_, bytes) => {
  expect(parseEnvFile(bytes)).toEqual(ASSIGNED);
});

test.each([
  ["A=1\nTOKEN hunter2", /^Line 2 is not NAME=VALUE/],
  ['A="hunter2\nB=2', /^Line 1 opens a quote/],
  ["=hunter2", /^Line 1/],
  ["A=hunter2\xe9", /Save it as UTF-8/],
])("the env file %j is refused without being quoted", (text, message) => {
  expect(() => parseEnvFile(Buffer.from(text, "latin1"))).toThrow(message);
  expect(() => parseEnvFile(Buffer.from(text, "latin1"))).not.toThrow(/hunter2/);
});

test("durations need units", () => {
  const good = { "0": 0, "250ms": 250, "1.5s": 1500, " 2m ": 120_000, "1h30m": 5_400_000 };
  for (const [text, ms] of Object.entries(good)) expect(parseDuration(text, "--x")).toBe(ms);
  for (const text of ["5", "", "-1s", "1e3s", "s", "1.s"]) expect(() => parseDuration(text, "--x")).toThrow(/unit/);
});

test("a mount's host path may hold colons", () => {
  expect(parseMount("/a:b:/c:ro")).toEqual({ source: "/a:b", target: "/c", mode: "ro" });
  expect(parseMount(".:/c d")).toEqual({ source: ".", target: "/c d", mode: "rw" });
});

test("the detach keys are found however typing is cut, and nothing else is lost", () => {
  const typing = fc.array(fc.uint8Array({ min: 1, max: 3, maxLength: 4 }));
  const keys = parseDetachKeys("ctrl-a,ctrl-a,ctrl-b");
  fc.assert(
    fc.property(typing, (pieces) => {
      const [scanner, passed, whole] = [new DetachScanner(keys), [], Buffer.concat(pieces)];
      const detached = pieces.some((piece) => {
        const { pass, detach } = scanner.scan(Buffer.from(piece));
        passed.push(pass);
        return detach;
      });
      expect(detached).toBe(whole.includes(keys));
      expect(Buffer.concat([...passed, scanner.release()])).toEqual(
        detached ? whole.subarray(0, whole.indexOf(keys)) : whole,
      );
    }),
  );
});

test("the detach keys are known in a terminal's fuller reports, and other keys are left as they are", () => {
  const plain = (text) => withPlainKeys(Buffer.from(text), [0x10, 0x11]).toString();
  expect(plain("\x1b[112;5u\x1b[112;5:3u\x1b[113;133:1u é\x1b[27;5;112~")).toBe("\x10\x11 é\x10");
  const others = "\x1b[99;5u\x1b[112;3u\x1b[112u\x1b[48;5u\x1b[A";
  expect(plain(others)).toBe(others);
});

test("only the screen modes that are left changed are undone", () => {
  const modes = new ScreenModes();
  for (const byte of Buffer.from("\x1b[?1049;1000h\x1b[?25l\x1b[31mred\x1b[0m\x1b[?1000l"))
    modes.observe(Buffer.of(byte));
  expect(modes.restoration()).toBe("\x1b[?25h\x1b[?1049l");
});

test.each([
  [{ cmd: "echo hi" }, "invalid_argument", /\["sh", "-c"/],
  [{ cmd: ["a\0b"] }, "invalid_argument", /NUL/],
  [{ comand: ["true"] }, "invalid_argument", /no option "comand".*cmd/],
  [{ env: { TOKEN: 12345 } }, "invalid_argument", /^The value of "TOKEN" in env must be a string/],
  [{ env: { "A=B": "" } }, "invalid_argument", /name in env/],
  [{ timeoutMs: -1 }, "invalid_argument", /whole number/],
  [{ tty: { cols: 0, rows: 1 } }, "invalid_argument", /cols and rows/],
  [{ mounts: [{ source: "/usr", target: "/proc/x" }] }, "invalid_argument", /box needs/],
  [{ mounts: [{ volume: "data", target: "/x", mode: "review" }] }, "invalid_argument", /not a volume/],
  [{ mounts: [{ volume: "data", source: "/usr", target: "/x" }] }, "invalid_argument", /either a source/],
  [{ policy: {} }, "invalid_argument", /version/],
  [{ allow: "a.test" }, "invalid_argument", /array/],
  [{ ports: [{ host: 80 }] }, "invalid_argument", /both numbers/],
  [{ limits: { disk: "512" } }, "invalid_argument", /size with a unit/],
  [{ pull: "often" }, "invalid_argument", /"missing", "always", "never"/],
  [{ labels: { big: "x".repeat(5000) } }, "limit_exceeded", /4096/],
  [{ env: { BIG: "x".repeat(4e6) } }, "limit_exceeded", /3 MiB/],
])("create refuses bad option %#, and records nothing", async (options, code, message) => {
  const runtime = await openRuntime();
  expect(await failureOf(runtime.create(options))).toMatchObject({ code, message: expect.stringMatching(message) });
  expect(await runtime.list()).toEqual([]);
});

test("characters that cannot be seen are shown, and joined scripts are left whole", () => {
  expect(printable("a\u200bb\u202e\u{e0041}")).toBe("a\\u200bb\\u202e\\udb40\\udc41");
  expect(printable("👩\u200d🔧 می\u200cشود")).toBe("👩\u200d🔧 می\u200cشود");
});
