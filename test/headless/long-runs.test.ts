// Limits, compaction, signals, kills and resuming.
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openRuntime, processesWith, tempFolder, tempHome, uniqueSeconds } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import { openAgent, run, UNBOXED } from "./support/agent.ts";
import { bash, call, chunk, refusing, streamed } from "./support/model.ts";

const rolesIn = ({ body }) => body.messages.map(({ role }) => role).join(" ");
const transcriptOf = (home, id) => join(home, "headless/sessions", id, "transcript.jsonl");
const whenRunning = (seconds, count) => expect.poll(() => processesWith(seconds)).toHaveLength(count);

describe("limits", () => {
  test("--max-turns fails a run that has work left, and no other", async () => {
    const agent = await openAgent([bash("true"), bash("true"), "Done."]);
    const { status, meta } = await agent.exec("--auto --max-turns 2", UNBOXED, "go");
    expect([status, meta.termination_reason, meta.error_category, agent.requests.length]).toEqual([
      1,
      "budget_exhausted",
      "budget",
      2,
    ]);
    expect((await run([bash("true"), "Done."], { maxTurns: 2 })).status).toBe("completed");
  });

  test("tokens are added up, and estimated for the limit where the server gives none", async () => {
    expect(await run([bash("true")], { maxTotalTokens: 300 })).toMatchObject({
      reason: "budget_exhausted",
      usage: { inputTokens: 300, outputTokens: 30 },
    });
    expect(await run([{ calls: [bash("true")], usage: null }], { maxTotalTokens: 5000 })).toMatchObject({
      reason: "budget_exhausted",
      usage: { inputTokens: 0 },
    });
  });

  test("--timeout ends a command that is running", async () => {
    const seconds = uniqueSeconds();
    const agent = await openAgent([bash(`trap '' TERM; sleep ${seconds}`)]);
    const { status, meta } = await agent.exec("--auto --timeout 1s", UNBOXED, "go");
    expect([status, meta.termination_reason, processesWith(seconds)]).toEqual([75, "timeout", []]);
  });
});

describe("compaction", () => {
  const WINDOW = 8000;
  /** It counts a token for every three bytes, and refuses what does not fit. */
  function smallModel(turns, work, summary = "THE-SUMMARY") {
    let turn = 0;
    return ({ body, text }) => {
      const usage = { prompt_tokens: Math.ceil(text.length / 3), completion_tokens: 1 };
      if (usage.prompt_tokens > WINDOW) return refusing(400, "maximum context length");
      if (!body.tools) return { text: summary, usage };
      return ++turn > turns ? { text: "Done.", usage } : { ...work(turn), usage };
    };
  }
  const isSound = ({ body: { messages } }) =>
    messages.flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id)).join() ===
    messages.flatMap(({ tool_call_id = [] }) => tool_call_id).join();

  test("old outputs go first, before the context fills, at no cost in calls", async () => {
    const step = smallModel(5, () => ({ calls: [bash("seq 900")] }));
    const { status, requests, ofType } = await run([step], { endpoint: { contextWindow: WINDOW } });
    expect([status, requests.length, requests.every(isSound)]).toEqual(["completed", 6, true]);
    expect(ofType("compaction").length).toBeGreaterThan(0);
    expect(requests.at(-1).body.messages.at(-1).content).toMatch(/^1\n2\n.*900\n$/s);
  });

  test("then a summary takes the place of old turns, is never shown, and is what a resumed run has", async () => {
    const step = smallModel(20, (turn) => ({
      text: `Turn ${turn}. ${"Thinking aloud. ".repeat(80)}`,
      calls: [bash("true"), call("list")],
    }));
    const first = await run([step], { endpoint: { contextWindow: WINDOW } });
    expect([first.status, first.requests.every(isSound), first.text.includes("SUMMARY")]).toEqual([
      "completed",
      true,
      false,
    ]);
    expect(Math.max(...first.requests.map(({ text }) => text.length / 3))).toBeLessThan(WINDOW);
    expect(first.requests.find(({ body }) => !body.tools).text).toContain("Turn 1.");

    const { requests } = await run(["Done."], {
      home: first.home,
      workspace: first.workspace,
      resume: true,
      prompt: "More",
    });
    const texts = requests[0].body.messages.map(({ content }) => content);
    expect([texts[1], texts[2], texts.at(-1)]).toEqual(["Do the task", expect.stringContaining("THE-SUMMARY"), "More"]);
    expect(requests[0].text).not.toContain("Turn 1.");
  });

  test("a prompt that nearly fills the window does not have every turn compacted", async () => {
    const { ofType, history } = await run([...Array(5).fill({ calls: [bash("seq 900")], usage: null }), "Done."], {
      prompt: "word ".repeat(70_000),
    });
    expect([ofType("compaction"), history.at(-1).content.length]).toEqual([[], 3492]);
  });

  test("what the server reports outranks the estimate", async () => {
    const step = (prompt_tokens) => ({ calls: [bash("seq 400")], usage: { prompt_tokens, completion_tokens: 1 } });
    const compactions = async (reported) =>
      (await run([step(10), step(reported), "Done."])).ofType("compaction").length;
    expect([await compactions(10), await compactions(110_000)]).toEqual([0, 1]);
  });

  test("a window that was not configured is learnt from a refusal, even with many long outputs at once", async () => {
    const step = smallModel(6, () => ({ calls: Array(4).fill(bash("seq 20000")) }), "");
    const { status, requests } = await run([step]);
    expect([status, requests.every(isSound)]).toEqual(["completed", true]);
  });
});

describe.each([
  ["in a box", []],
  ["with no box", UNBOXED],
])("%s", (_name, sandbox) => {
  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("%s ends the tools, and the last event is still written", async (signal, code) => {
    const seconds = uniqueSeconds();
    const agent = await openAgent([
      [bash(`trap '' TERM; timeout 999 sleep ${seconds}`), bash(`sleep ${seconds}`, { background: true })],
    ]);
    const { child, done } = agent.start("--auto", sandbox, "go");
    await whenRunning(seconds, 3);
    child.kill(signal);
    const { status, events, results } = await done;
    expect([status, results[0].error_category]).toEqual([code, "cancelled"]);
    expect(events.at(-1)).toMatchObject({ type: "done", status: "interrupted", termination_reason: "canceled" });
    await whenRunning(seconds, 0);
    expect(await (await openRuntime(agent.boxes)).list()).toEqual([]);
  });

  test("kill -9 ends the tools too, and --resume goes on without repeating any", async () => {
    const seconds = uniqueSeconds();
    const agent = await openAgent([
      bash("echo >> ran"),
      [bash(`echo >> ran; sleep ${seconds}`), bash("echo quick")],
      "Done.",
    ]);
    const { child, stderr, done } = agent.start("--auto", sandbox, "go");
    await whenRunning(seconds, 1);
    await stderr.until(/session/);
    const [, id] = /session (\w+)/.exec(stderr.text);
    await expect.poll(() => fs.readFileSync(transcriptOf(agent.boxes, id), "utf8")).toContain('"quick\\n"');
    child.kill("SIGKILL");
    await done;
    await whenRunning(seconds, 0);
    fs.appendFileSync(transcriptOf(agent.boxes, id), '{"type":"message","mess');

    const { status, meta } = await agent.exec("--auto", sandbox, "--resume", id.slice(0, 6), "Go on");
    expect([status, meta.session_id, agent.read("ran")]).toEqual([0, id, "\n\n"]);
    expect(rolesIn(agent.requests[2])).toBe("system user assistant tool assistant tool tool user");
    expect(agent.requests[2].body.messages.slice(-3, -1)).toMatchObject([
      { content: expect.stringContaining("not made again") },
      { content: "quick\n" },
    ]);
    expect(fs.readFileSync(transcriptOf(agent.boxes, id), "utf8").trim().split("\n").map(JSON.parse).at(-1).type).toBe(
      "end",
    );
  });
});

test("a signal ends a request that hangs, and so does a reader that leaves", async () => {
  const talking = (_, response) => void response.write(`data: ${JSON.stringify(chunk({ content: "Well" }))}\n\n`);
  const agent = await openAgent([talking]);
  const hung = agent.start("--auto", UNBOXED, "go");
  await hung.stdout.until(/Well/);
  hung.child.kill("SIGHUP");
  expect(await hung.done).toMatchObject({ status: 129, meta: { status: "interrupted" } });

  const unread = agent.start("--auto", UNBOXED, "go");
  unread.child.stdout.destroy();
  expect((await unread.done).status).toBe(1);
});

test("the work of a killed review is still in its box", async () => {
  const seconds = uniqueSeconds();
  const agent = await openAgent([bash(`echo kept > a; sleep ${seconds}`), bash("cat a"), "Done."]);
  const { child, done } = agent.start("--auto --review go");
  await whenRunning(seconds, 1);
  child.kill("SIGKILL");
  await done;
  expect((await agent.exec("--auto --review --continue")).results[0].output).toBe("kept\n");
  expect(agent.has("a")).toBe(false);
});

describe("sessions", () => {
  test("resuming restores the provider and model, unless flags say otherwise, and `sessions` lists them", async () => {
    const agent = await openAgent(["Done."]);
    const { meta } = await agent.exec("--auto --model special", UNBOXED, "The first task");
    await agent.begin([meta.resume_command.replace("holdfast agent ", "").replace(" --model special", "")]).done;
    await agent.exec(UNBOXED, "--model other --session-id", meta.session_id, "Again");
    expect(agent.requests.map(({ body }) => body.model)).toEqual(["special", "special", "other"]);
    expect(rolesIn(agent.requests[2])).toBe("system user assistant user assistant user");
    expect((await agent.plain("sessions")).stdout).toMatch(
      new RegExp(`^ID .*\n${meta.session_id} .* ago +${agent.workspace} +The first task\n$`),
    );

    const elsewhere = await agent.begin([["--config", agent.configFile], "exec --auto --resume", meta.session_id]).done;
    expect(elsewhere).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(`it worked in "${agent.workspace}"`),
    });
  });

  test("the latest is the workspace's own", async () => {
    const [home, workspace] = [tempHome(), tempFolder()];
    await run(["Done."], { home, workspace });
    const { sessionId } = await run(["Done."], { home, workspace });
    await run(["Done."], { home });
    expect((await run(["Done."], { home, workspace, resume: true })).sessionId).toBe(sessionId);
  });

  test("one that is in use cannot be resumed", async () => {
    const [home, workspace] = [tempHome(), tempFolder()];
    const again = () => run(["Done."], { home, workspace, resume: true });
    const { answer } = await run([async () => (await failureOf(again())).code], { home, workspace });
    expect([answer, (await again()).status]).toEqual(["in_use", "completed"]);
  });

  test.each([
    [(text) => text.replace('"version":1', '"version":2'), "unsupported", "newer release"],
    [(text) => text.replace('"role":"user"', '"role":7'), "corrupt", "Line 3"],
  ])("a transcript that cannot be read is named, and left as it is (%#)", async (spoil, code, message) => {
    const { home, workspace, sessionId } = await run(["Done."]);
    const path = transcriptOf(home, sessionId);
    expect(fs.statSync(path).mode & 0o777).toBe(0o600);
    const spoiled = spoil(fs.readFileSync(path, "utf8"));
    fs.writeFileSync(path, spoiled);
    expect(await failureOf(run(["Done."], { home, workspace, resume: sessionId }))).toMatchObject({
      code,
      message: expect.stringContaining(message),
    });
    expect(fs.readFileSync(path, "utf8")).toBe(spoiled);
  });

  test("with nowhere to write one, the run fails before any request", async () => {
    expect(await run(["Done."], { stateFolder: "/dev/null/state" })).toMatchObject({
      error: { category: "state", message: expect.stringContaining("Cannot write the transcript") },
      requests: [],
    });
  });

  test("runs side by side on one home do not disturb each other", async () => {
    const [home, count] = [tempHome(), 12];
    let arrived = 0;
    const together = async (word) => {
      arrived++;
      await expect.poll(() => arrived).toBe(count);
      return bash(`echo ${word} > /tmp/mine; cat /tmp/mine > out`);
    };
    const words = Array.from({ length: count }, (_, index) => `run-${index}`);
    const runs = await Promise.all(
      words.map((word) => run([() => together(word), word], { home, sandbox: undefined })),
    );
    expect(runs.map(({ answer, read }) => [answer, read("out").trim()])).toEqual(words.map((word) => [word, word]));
    expect(new Set(runs.map(({ sessionId }) => sessionId)).size).toBe(count);
    expect(await (await openRuntime(home)).list()).toEqual([]);
  });
});

test("a listener that throws fails the run, and a wrong option is thrown", async () => {
  const onEvent = ({ type }) => (type === "tool_call" ? Promise.reject(new Error("No thanks")) : undefined);
  expect((await run([bash("true"), streamed()], { onEvent })).error.message).toBe("No thanks");
  expect((await failureOf(run([], { sandbx: "read-only" }))).message).toContain('no option "sandbx"');
  expect((await failureOf(run([], { review: true }))).message).toContain("there is no box");
});
