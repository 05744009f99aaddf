import * as fs from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import {
  checkPrefix,
  checkReference,
  commandDriver,
  isUnderPrefix,
  opDriver,
} from "../../src/gateway/secrets/drivers.ts";
import { isAlive, tempFolder } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";

const never = new AbortController().signal;

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** A script named `op`. `notes` gives the lines that it has added to the file "$0.notes". */
function script(body) {
  const folder = tempFolder("with a space");
  const path = join(folder, "op");
  fs.writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  fs.writeFileSync(`${path}.notes`, "");
  return { folder, path, notes: () => fs.readFileSync(`${path}.notes`, "utf8").split("\n").slice(0, -1) };
}

test("a reference has three or four plain parts", () => {
  expect(checkReference("op://Team Vault/db.prod/pass-word")).toBe("Team Vault/db.prod/pass-word");
  expect(checkReference("v/i/section/f")).toBe("v/i/section/f");
  expect(checkReference(`v/i/${"f".repeat(508)}`)).toHaveLength(512);
  const shapes = ["", "v/i", "v/i/s/f/x", "/v/i/f", "v//f", "v/../f", "v/./f", "v/.. /f", "-v/i/f", "v/-i/f"];
  const fields = [..."?#%\\$\n\0\u202e\ud800", "f".repeat(508)].map((character) => `v/i/f${character}f`);
  for (const text of [...shapes, ...fields]) expect(() => checkReference(text), text).toThrow(/Write it as vault/);
});

test("a prefix grants whole parts", () => {
  expect(["team/", "op://team/db"].map(checkPrefix)).toEqual(["team", "team/db"]);
  for (const text of ["", "/", "team/..", "team/*"]) expect(() => checkPrefix(text), text).toThrow(/The prefix/);
  const under = (prefix) => isUnderPrefix("team/db/password", ["other", prefix]);
  expect(["team", "team/db", "team/db/password"].filter(under)).toHaveLength(3);
  expect(["tea", "team/d", "Team", "db", ""].filter(under)).toEqual([]);
});

test("op is asked to read the reference, and all that it prints is the value", async () => {
  vi.stubEnv("PATH", script('printf "%s\\n" "$@"').folder);
  expect(await opDriver().read("My Vault/db/key", never)).toBe("read\n--no-newline\nop://My Vault/db/key\n");
});

test("a command gets one checked argument through no shell, and loses one newline", async () => {
  const driver = commandDriver(script('printf "%s:%s\\n\\n" "$#" "$1"').path);
  expect(await driver.read("a b/`id`;*/c", never)).toBe("1:a b/`id`;*/c\n");
  expect(await failureOf(driver.read("--help/b/c", never))).toMatchObject({ code: "invalid_argument" });
});

test("a value may be 64 KiB", async () => {
  const driver = commandDriver(script("printf '%65536s\\n' x").path);
  expect(await driver.read("v/i/f", never)).toHaveLength(65536);
});

test.each([
  ["echo private; exit 3", "exited with status 3"],
  ["kill -TERM $$", "was ended by SIGTERM"],
  ["echo", "printed nothing"],
  ["printf '%65537s' x", "more than 64 KiB"],
  ["yes private", "more than 64 KiB"],
  ["printf '\\377'", "not text"],
])("after `%s`, members are told only that the driver failed: %s", async (body, words) => {
  const { path } = script(`printf '%9000s' private >&2; ${body}`);
  const error = await failureOf(commandDriver(path).read("v/i/f", never));
  expect(error.message).toMatch(new RegExp(`^The "command" secret driver .*${words}`));
  expect(error.message).not.toContain("private");
  expect(error.cause.message.length).toBeLessThanOrEqual(2048);
  if (words.startsWith("exited")) expect(error.cause.message).toBe("private");
});

test("a missing program is reported without its path", async () => {
  const { message } = await failureOf(commandDriver(join(tempFolder(), "private")).read("v/i/f", never));
  expect(message).toContain("could not be started (ENOENT)");
  expect(message).not.toContain("private");
});

test("after 30 s the whole process group is killed", async () => {
  const { path, notes } = script('sleep 100 & echo $! >> "$0.notes"; wait');
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const failure = failureOf(commandDriver(path).read("v/i/f", never));
  await expect.poll(notes).toHaveLength(1);
  expect(isAlive(notes()[0])).toBe(true);
  vi.advanceTimersByTime(30_000);
  expect((await failure).message).toContain("did not finish in 30 s");
  await expect.poll(() => isAlive(notes()[0])).toBe(false);
});

test("four run at once, and an aborted read gives up its turn", async () => {
  const { path, notes } = script('echo "$1" >> "$0.notes"; [ "$1" = v/i/5 ] && echo done || exec sleep 100');
  const driver = commandDriver(path);
  const stops = Array.from({ length: 6 }, () => new AbortController());
  const reads = stops.map(({ signal }, index) => driver.read(`v/i/${index}`, signal).catch((reason) => reason));
  await expect.poll(notes).toHaveLength(4);
  stops[4].abort("unwanted");
  expect(await reads[4]).toBe("unwanted");
  expect(notes().sort()).toEqual(["v/i/0", "v/i/1", "v/i/2", "v/i/3"]);
  stops[0].abort("unwanted");
  expect(await reads[5]).toBe("done");
  for (const stop of stops) stop.abort();
  await Promise.all(reads);
  expect(notes()).not.toContain("v/i/4");
});
