// A workspace's setup script. restarts.test.ts has it outlive a gateway, and test/network has it install a package.
import fc from "fast-check";
import { expect, test } from "vitest";
import { NO_SETUP, nextSetup } from "../../src/gateway/workspaces/setup-state.ts";
import { isRoot } from "../support/machine.ts";
import { untilFile } from "../support/streams.ts";
import { output, refusal, sharedGateway } from "./rig.ts";

const openOrg = sharedGateway();
const workspace = "workspace";
const exit = (exitCode, more = {}) => ({ exitCode, signal: null, timedOut: false, ...more });

// Each event, and what it makes of none, pending, running, succeeded and failed. "=" is no change at all.
const STATES = ["none", "pending", "running", "succeeded", "failed"];
const TABLE = [
  [{ type: "new root" }, "= pending pending pending pending"],
  [{ type: "requested" }, "refused = refused pending pending"],
  [{ type: "script set" }, "pending = refused = ="],
  [{ type: "script removed" }, "none none refused none none"],
  [{ type: "began", generation: 4 }, "= running = = ="],
  [{ type: "unstartable", why: "no shell" }, "= failed = = ="],
  [{ type: "ended", run: 2, exit: exit(0) }, "= = succeeded = ="],
  [{ type: "ended", run: 2, exit: exit(1) }, "= = failed = ="],
  [{ type: "ended", run: 1, exit: exit(0) }, "= = = = ="],
  [{ type: "vanished", run: 2 }, "= = failed = ="],
  [{ type: "vanished", run: 1 }, "= = = = ="],
];

function after(setup, event, time) {
  try {
    return nextSetup(setup, event, time);
  } catch {
    return null;
  }
}

test.each(TABLE)("%j, in each state: %s", (event, wanted) => {
  const found = STATES.map((state) => {
    const setup = { ...NO_SETUP, state, runs: 2 };
    const next = after(setup, event, 1);
    return next === setup ? "=" : (next?.state ?? "refused");
  });
  expect(found.join(" ")).toBe(wanted);
});

test("a failure says why", () => {
  const running = { ...NO_SETUP, state: "running", runs: 1, generation: 1 };
  const ends = [exit(3), exit(137, { signal: "SIGKILL" }), exit(0, { timedOut: true })];
  const events = [...ends.map((exit) => ({ type: "ended", run: 1, exit })), { type: "vanished", run: 1 }];
  expect(events.map((event) => nextSetup(running, event, 9))).toMatchObject([
    { state: "failed", time: 9, exitCode: 3, message: "exited with 3" },
    { state: "failed", exitCode: 137, message: "ended by SIGKILL" },
    { state: "failed", message: "timed out" },
    { state: "failed", exitCode: null, message: "interrupted" },
  ]);
});

test("whatever happens, runs count the beginnings, and a state has only its own fields", () => {
  const events = fc.array(fc.constantFrom(...TABLE.map(([event]) => event)), { maxLength: 60, size: "max" });
  fc.assert(
    fc.property(events, (history) => {
      let [setup, begun] = [NO_SETUP, 0];
      for (const [time, event] of history.entries()) {
        const next = after(Object.freeze(setup), event, time) ?? setup;
        if (next !== setup && next.state === "running") begun++;
        expect(next).toMatchObject({ runs: begun, time: next === setup ? setup.time : time });
        expect([next.generation !== null, next.message !== null]).toEqual([
          next.state === "running",
          next.state === "failed",
        ]);
        setup = next;
      }
    }),
  );
});

test("it runs as root once on each new root, and on request", async () => {
  const ada = await (await openOrg()).join("ada");
  const ended = (wanted) => expect.poll(() => ada.call("workspaces.setupLog", { workspace })).toMatchObject(wanted);
  const setup_script = '\ufeff#!/bin/bash\r\necho "$(id -u) $WHO" | tee -a /etc/runs\r\necho problem >&2\r\n';
  await ada.call("workspaces.create", { setup_script, env: { WHO: "me" } });
  const line = `${isRoot ? 0 : 1000} me`;
  await ended({ state: "succeeded", runs: 1, exit_code: 0, message: null, log: `${line}\nproblem\n` });
  await ada.call("workspaces.stop", { workspace });
  expect((await ada.call("workspaces.start", { workspace })).setup).toMatchObject({ state: "succeeded", runs: 1 });

  await ada.call("workspaces.stop", { workspace });
  expect((await ada.call("workspaces.setup", { workspace })).setup).toMatchObject({ state: "pending", runs: 1 });
  await ada.call("workspaces.start", { workspace });
  await ended({ state: "succeeded", runs: 2 });
  expect(await output(ada, workspace, "cat /etc/runs")).toBe(`${line}\n${line}`);
  await ada.call("workspaces.rebuild", { workspace });
  await ended({ state: "succeeded", runs: 3 });
  expect(await output(ada, workspace, "cat /etc/runs")).toBe(line);
});

test("a request is refused with no script or while it runs; a stop interrupts it, and a timeout ends it", async () => {
  const { admin } = await openOrg();
  await admin.call("workspaces.create");
  expect(await refusal("invalid_argument", admin.call("workspaces.setup", { workspace }))).toMatch("no setup script");
  const { setup } = await admin.call("workspaces.update", { workspace, setup_script: untilFile("/never") });
  expect(setup).toMatchObject({ state: "running", runs: 1 });
  await refusal("running", admin.call("workspaces.setup", { workspace }));
  expect((await admin.call("workspaces.stop", { workspace })).setup).toMatchObject({
    state: "failed",
    message: "interrupted",
  });

  await admin.call("workspaces.update", { workspace, setup_timeout: "1s" });
  await admin.call("workspaces.start", { workspace });
  await admin.call("workspaces.setup", { workspace });
  await expect
    .poll(() => admin.call("workspaces.get", { workspace }))
    .toMatchObject({ status: "running", setup: { state: "failed", message: "timed out", runs: 2 } });
});
