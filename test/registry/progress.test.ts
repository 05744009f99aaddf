import xterm from "@xterm/headless";
import { expect, onTestFinished, test, vi } from "vitest";
import { withProgress } from "../../src/cli/progress.ts";
import { warn } from "../../src/cli/report.ts";

/** Puts an emulated terminal of this size, or else a log, in the place of stderr. The test moves the clock. */
function watchStderr(size) {
  const writes = [];
  const stream = {
    isTTY: !!size,
    columns: size?.cols,
    rows: size?.rows,
    on: () => stream,
    write: (text) => writes.push(text),
  };
  vi.spyOn(process, "stderr", "get").mockReturnValue(stream);
  vi.stubEnv("TERM", "xterm");
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks().unstubAllEnvs());
  const screenAfter = async (count) => {
    vi.useRealTimers();
    const screen = new xterm.Terminal({ ...size, allowProposedApi: true });
    await new Promise((resolve) => screen.write(`$ pull\r\n${writes.slice(0, count).join("")}`, resolve));
    const { active } = screen.buffer;
    return Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString(true)).filter(
      Boolean,
    );
  };
  return { writes, screenAfter };
}

function transfer(layers, image = "app:1") {
  return withProgress(async (onProgress) => {
    const steps = [
      ["waiting", 0],
      ["downloading", 100],
      ["downloading", 512],
      ["unpacking", 512],
      ["done", 1024],
    ];
    for (const [phase, bytes] of steps) {
      for (let at = 0; at < layers; at++) {
        onProgress({ image, layer: `sha256:${String(at).padEnd(64, "a")}`, phase, bytes, totalBytes: 1024 });
      }
      vi.advanceTimersByTime(100);
    }
  });
}

test("nothing is printed without a transfer", async () => {
  const { writes } = watchStderr({ cols: 80, rows: 24 });
  expect(await withProgress(async () => 5)).toBe(5);
  expect(writes).toEqual([]);
});

test("a terminal shows bars, and keeps one line", async () => {
  const { screenAfter } = watchStderr({ cols: 80, rows: 24 });
  await transfer(2);
  expect(await screenAfter(3)).toEqual([
    "$ pull",
    "app:1: 0 of 2 layers, 1 KiB of 2 KiB",
    "  0aaaaaaaaaaa  downloading [=============              ] 512 B / 1 KiB",
    "  1aaaaaaaaaaa  downloading [=============              ] 512 B / 1 KiB",
  ]);
  expect(await screenAfter()).toEqual(["$ pull", "app:1: 2 layers, 2 KiB"]);
});

test("a warning among the bars stays on the screen", async () => {
  const { screenAfter } = watchStderr({ cols: 80, rows: 24 });
  await withProgress(async (onProgress) => {
    const layer = { image: "app:1", layer: `sha256:${"a".repeat(64)}`, bytes: 1024, totalBytes: 1024 };
    onProgress({ ...layer, phase: "unpacking" });
    vi.advanceTimersByTime(100);
    onProgress({ ...layer, phase: "done" });
    warn("It has taken a name.");
  });
  warn("That is all.");
  expect(await screenAfter()).toEqual([
    "$ pull",
    "[holdfast] warning: It has taken a name.",
    "app:1: 1 layer, 1 KiB",
    "[holdfast] warning: That is all.",
  ]);
});

test.each([
  [200, 50],
  [40, 5],
  [12, 2],
])("150 layers and a long name leave nothing over on a screen of %i by %i", async (cols, rows) => {
  const { writes, screenAfter } = watchStderr({ cols, rows });
  await transfer(150, `oci:/${"長\x1b[2J".repeat(100)}`);
  expect(writes.length).toBeLessThanOrEqual(5);
  expect(await screenAfter()).toEqual(["$ pull", expect.stringMatching(/^\.\.\..*\?\[2J: 1/)]);
});

test("a log gets two plain lines, however many layers there are", async () => {
  const { writes } = watchStderr();
  await transfer(150);
  expect(writes).toEqual(["[holdfast] app:1: transferring\n", "[holdfast] app:1: 150 layers, 150 KiB\n"]);
});
