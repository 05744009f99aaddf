// What OpenAI-compatible servers really send.
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { retryAfterMs } from "../../src/agent/model/failures.ts";
import { OpenAiStream } from "../../src/agent/model/openai-stream.ts";
import { run } from "./support/agent.ts";
import { bash, call, chunk, refusing, sse, streamed, USAGE } from "./support/model.ts";

const delta = (index, id, name, text, more = {}) =>
  chunk({ tool_calls: [{ index, id, function: { name, arguments: text }, ...more }] });
const echo = (word) => `{"command":"echo ${word}"}`;
const END = [chunk({}, "tool_calls"), "[DONE]"];
const _ = undefined;

describe("tool calls", () => {
  const [start, a, b] = ['{"command":"echo ', 'a"}', 'b"}'];
  test.each([
    ["no index", [delta(_, "x", "bash", start), delta(_, _, _, a), delta(_, "y", "bash", start), delta(_, _, _, b)]],
    [
      "the index 0 for all",
      [delta(0, "x", "bash", ""), delta(0, _, _, echo("a")), delta(0, "y", "bash", ""), delta(0, _, _, echo("b"))],
    ],
    ["neither ids nor indexes", [delta(_, _, "bash", echo("a")), delta(_, _, "bash", echo("b"))]],
    [
      "ids and names repeated",
      [delta(0, "x", "bash", start), delta(0, "x", "bash", a), delta(1, "y", "bash", start), delta(1, "", "", b)],
    ],
    [
      "a new id in every delta",
      [delta(0, "x", "bash", start), delta(0, "x2", _, a), delta(1, "y", "bash", start), delta(1, "y2", _, b)],
    ],
    ["one id for both", [delta(0, "x", "bash", echo("a")), delta(1, "x", "bash", echo("b"))]],
    [
      "their arguments interleaved",
      [delta(0, "x", "bash", start), delta(1, "y", "bash", start), delta(1, _, _, b), delta(0, _, _, a)],
    ],
    ["a late name", [delta(0, "x", _, start), delta(0, _, "bash", a), delta(1, "y", "bash", { command: "echo b" })]],
  ])("two calls with %s each run once", async (_name, deltas) => {
    const { outputs, history } = await run([streamed(...deltas, ...END), "Done."]);
    expect(outputs).toEqual(["a\n", "b\n"]);
    const ids = history[0].tool_calls.map(({ id }) => id);
    expect(new Set(ids).size).toBe(2);
    expect(history.slice(1).map((message) => message.tool_call_id)).toEqual(ids);
  });

  test("a missing id is made up, within 40 characters, and used in the result", async () => {
    const { history } = await run([streamed(delta(0, _, "bash", echo("a")), ...END), "Done."]);
    expect(history[0].tool_calls[0].id).toMatch(/^\w{1,40}$/);
    expect(history[1].tool_call_id).toBe(history[0].tool_calls[0].id);
  });

  test("arguments and framing may be cut at any byte", async () => {
    const text = '{"content":"é 😀 {\\"a\\":{}}","path":"x"}';
    const cuts = fc.array(fc.nat(2000), { maxLength: 12 });
    const cut = (whole, places) =>
      [0, ...places.map((place) => place % whole.length).sort((x, y) => x - y)].map((from, at, all) =>
        whole.slice(from, all[at + 1]),
      );
    await fc.assert(
      fc.asyncProperty(cuts, cuts, async (inText, inBytes) => {
        const deltas = cut(text, inText).map((piece, at) =>
          at === 0 ? delta(0, "x", "write", piece) : delta(0, _, _, piece),
        );
        const stream = new OpenAiStream(false);
        const pieces = cut(Buffer.from(sse(...deltas, ...END).replaceAll("\n", "\r\n")), inBytes);
        for await (const _bytes of stream.rewrite(pieces));
        expect(stream.calls).toEqual([{ id: "x", name: "write", arguments: text }]);
      }),
    );
  });

  test("empty arguments are read as none", async () => {
    const { outputs } = await run([streamed(delta(0, "x", "list", ""), ...END), "Done."], { files: { a: "" } });
    expect(outputs).toEqual(["a"]);
  });

  test.each([
    ['{"command":"touch ran"', "tool_calls", "not valid JSON"],
    ['["touch ran"]', "tool_calls", "must be a JSON object"],
    ['{"command":"touch ran', "length", "length limit"],
    ["", "length", "length limit"],
  ])("the arguments %j, ending on %s, go back as an error and never run", async (text, finish, message) => {
    const { results, has, history, status } = await run([
      streamed(delta(0, "x", "bash", text), chunk({}, finish)),
      "Done.",
    ]);
    expect(results).toMatchObject([{ error: "invalid_input", output: expect.stringContaining(message) }]);
    expect([status, has("ran"), history[0].tool_calls[0].function.arguments]).toEqual(["completed", false, "{}"]);
  });

  test.each(["stop", "end", "function_call", "model_context_window_exceeded"])(
    "they run after the finish_reason %s",
    async (finish) => {
      expect(
        await run([
          { calls: [bash("echo a")], finish },
          { text: "Done.", finish: "end" },
        ]),
      ).toMatchObject({
        outputs: ["a\n"],
        status: "completed",
      });
    },
  );
});

describe("reasoning", () => {
  const thinking = (fields) => streamed(chunk(fields), delta(0, "x", "bash", echo("a")), ...END);

  test.each([
    { reasoning_content: "Hmm" },
    { reasoning: "Hmm" },
    { reasoning_text: "Hmm" },
    { reasoning_content: "Hmm", reasoning: "Hmm" },
    { reasoning_content: "", reasoning: null, reasoning_text: "Hmm" },
  ])("%j is never shown, and is sent back once, and empty for a turn that had none", async (fields) => {
    const { text, history } = await run([thinking(fields), bash("true"), "Done."]);
    expect([text, history[0].reasoning_content, history[2].reasoning_content]).toEqual(["Done.", "Hmm", ""]);
  });

  test("an empty value is sent to DeepSeek from the start, and to any server that asks for one", async () => {
    const strict = ({ body }) =>
      body.messages[2].reasoning_content === ""
        ? "Done."
        : refusing(400, { error: { message: "reasoning_content is missing" } });
    const known = await run([bash("true"), strict], { endpoint: { model: "deepseek-chat" } });
    const unknown = await run([bash("true"), strict]);
    expect([known, unknown].map(({ status, requests }) => [status, requests.length])).toEqual([
      ["completed", 2],
      ["completed", 3],
    ]);
  });

  test("a server that refuses it is asked again without", async () => {
    const strict = ({ text }) =>
      text.includes("reasoning_content") ? refusing(400, "property 'reasoning_content' is unsupported") : "Done.";
    expect((await run([thinking({ reasoning: "Hmm" }), strict])).status).toBe("completed");
  });

  test("OpenRouter's details and Gemini's signature go back untouched", async () => {
    const details = [
      { type: "reasoning.text", text: "A", index: 0 },
      { type: "reasoning.encrypted", data: "B==" },
    ];
    const extra_content = { google: { thought_signature: "c2ln" } };
    const chunks = details.map((detail) => chunk({ reasoning_details: [detail] }));
    const { history } = await run([
      streamed(...chunks, delta(0, "x", "bash", echo("a"), { extra_content }), ...END),
      "Done.",
    ]);
    expect(history[0]).toMatchObject({ reasoning_details: details, tool_calls: [{ extra_content }] });
  });

  test("between <think> tags, it is left out of the text if the endpoint says so", async () => {
    const steps = [
      streamed(...["<thi", "nk>Hmm</th", "ink>Yes."].map((content) => chunk({ content })), chunk({}, "stop")),
    ];
    expect((await run(steps)).text).toBe("<think>Hmm</think>Yes.");
    expect((await run(steps, { endpoint: { inlineReasoning: true } })).text).toBe("Yes.");
  });
});

describe("usage", () => {
  const usage = {
    ...USAGE,
    prompt_tokens_details: { cached_tokens: 60 },
    completion_tokens_details: { reasoning_tokens: 4 },
  };
  const counted = { inputTokens: 100, outputTokens: 10, cacheReadTokens: 60, reasoningTokens: 4 };
  test.each([
    ["after the finish_reason", [chunk({}, "stop"), { choices: [], usage }], counted],
    ["in a chunk with no choices at all", [chunk({}, "stop"), { usage }], counted],
    ["inside the choice", [{ choices: [{ delta: {}, finish_reason: "stop", usage }] }], counted],
    ["never", [chunk({}, "stop")], null],
  ])("it may come %s", async (_name, chunks, expected) => {
    const { ofType, requests, status } = await run([streamed(chunk({ content: "Hi" }), ...chunks, "[DONE]")]);
    expect([status, ofType("turn")[0].usage]).toEqual(["completed", expected]);
    expect(requests[0].body.stream_options).toEqual({ include_usage: true });
  });
});

describe("framing", () => {
  test("comments, CRLF, no space, null content, and reads that end inside a character", async () => {
    const events = [
      chunk({ role: "model", content: null }),
      chunk({ content: "né 😀" }),
      { choices: [{}] },
      chunk({}, "stop"),
    ];
    const bytes = Buffer.from(
      `: ping\r\n\r\n${sse(...events)
        .replaceAll("data: ", "data:")
        .replaceAll("\n", "\r\n")}`.trimEnd(),
    );
    const byteByByte = async (_request, response) => {
      for (const byte of bytes) await nextTurn(response.write(Buffer.of(byte)));
      response.end();
    };
    expect(await run([byteByByte])).toMatchObject({ status: "completed", text: "né 😀", requests: { length: 1 } });
  });

  test("a server that does not stream is understood", async () => {
    const message = { content: null, tool_calls: [{ id: "x", function: { name: "bash", arguments: echo("a") } }] };
    expect((await run([refusing(200, { choices: [{ message }] }), "Done."])).outputs).toEqual(["a\n"]);
  });

  test.each([
    ["a finish_reason", (_request, response) => void response.end(sse(chunk({ content: "Hi" }, "stop")))],
    ["[DONE]", (_request, response) => void response.end(sse(chunk({ content: "Hi" }), "[DONE]"))],
    [
      "[DONE], on a connection that stays open",
      (_request, response) => void response.write(sse(chunk({ content: "Hi" }), "[DONE]")),
    ],
    [
      "a finish_reason, and then a reset",
      (_request, response) => void response.write(sse(chunk({ content: "Hi" }, "stop")), () => response.destroy()),
    ],
  ])("%s is enough to end a reply", async (_name, step) => {
    expect(await run([step])).toMatchObject({ status: "completed", answer: "Hi", requests: { length: 1 } });
  });

  test("with neither it was cut, unless the endpoint opts out", async () => {
    const steps = [streamed(chunk({ content: "Half" })), "Whole."];
    const cut = await run(steps);
    expect([cut.answer, cut.ofType("retry")[0].discardedCharacters]).toEqual(["Whole.", 4]);
    expect(cut.requests[1].body).toEqual(cut.requests[0].body);
    expect((await run(steps, { endpoint: { allowUnfinished: true } })).answer).toBe("Half");
  });
});

describe("errors", () => {
  test("one inside a 200 stream is retried, and names OpenRouter's real cause", async () => {
    const error = { code: 502, message: "Provider returned error", metadata: { raw: "upstream melted" } };
    const failing = streamed(chunk({ content: "Half" }), { error }, "[DONE]");
    expect((await run([failing, "Whole."])).answer).toBe("Whole.");
    expect((await run([failing])).error.message).toContain("Provider returned error: upstream melted");
  });

  test.each([
    [refusing(502, "<html><h1>Bad Gateway</h1></html>"), "network", 4, "502: Bad Gateway"],
    [refusing(503), "network", 4, "answered 503."],
    [refusing(499), "network", 4, "499"],
    [refusing(200, "<html>Sign in to the Wi-Fi</html>"), "parse", 4, "Sign in to the Wi-Fi"],
    [refusing(200, { error: { message: "No such model", code: 404 } }), "invalid_input", 1, "No such model"],
    [refusing(401, { error: "Bad key" }), "authentication", 1, "Bad key"],
    [refusing(403, [{ error: { message: "Not for you" } }]), "authorization", 1, "Not for you"],
    [refusing(404, { detail: "Not Found" }), "invalid_input", 1, "Check the base URL"],
    [refusing(307, "", { location: "/elsewhere" }), "invalid_input", 1, "redirect"],
    [refusing(429, { error: { message: "Slow down" } }), "rate_limit", 4, "Slow down"],
    [refusing(429, { error: { message: "Pay", code: "insufficient_quota" } }), "rate_limit", 1, "quota and billing"],
    [{ text: "I", finish: "content_filter" }, "invalid_input", 1, "withheld"],
  ])("failure %# is %2$s", async (step, category, attempts, message) => {
    const { status, reason, error, requests } = await run([step]);
    expect([status, reason, error, requests.length]).toEqual([
      "failed",
      "model_error",
      { category, message: expect.stringContaining(message) },
      attempts,
    ]);
  });

  test("Retry-After may be seconds, a fraction, a date or nonsense", () => {
    const now = Date.parse("2030-01-01T00:00:00Z");
    const headers = [
      "2",
      " 0.25 ",
      "Tue, 01 Jan 2030 00:00:30 GMT",
      "Mon, 31 Dec 2029 00:00:00 GMT",
      "soon",
      "-1",
      "",
      "86400",
      "1e9",
    ];
    expect(headers.map((header) => retryAfterMs(header, now))).toEqual([2000, 250, 30_000, 0, _, _, _, _, _]);
  });

  test("Retry-After is waited for on a 429, and on nothing else", async () => {
    const steps = [refusing(429, "", { "retry-after": "0.05" }), refusing(500, "", { "retry-after": "3000" }), "Done."];
    expect((await run(steps)).ofType("retry").map(({ delayMs }) => delayMs)).toEqual([50, 3]);
  });

  test("by default the delays are 1, 2 and 4 seconds, and an interrupt ends one", async () => {
    const delays = async (retry) =>
      (await run([refusing(500)], { endpoint: { retry } })).ofType("retry").map(({ delayMs }) => delayMs);
    expect(await delays({ initialDelayMs: 2, maxDelayMs: 5 })).toEqual([3, 5, 6]);
    const stop = new AbortController();
    const onEvent = ({ type }) => type === "retry" && stop.abort();
    const { ofType, status } = await run([refusing(500)], { endpoint: { retry: _ }, signal: stop.signal, onEvent });
    expect([status, Math.floor(ofType("retry")[0].delayMs / 200)]).toEqual(["interrupted", 5]);
  });
});

describe("requests", () => {
  test("nothing optional is sent unless it is asked for", async () => {
    const { body } = (await run(["Done."])).requests[0];
    expect(Object.keys(body).sort()).toEqual(["messages", "model", "stream", "stream_options", "tools"]);
    expect([body.messages[0].role, Object.keys(body.tools[0].function)]).toEqual([
      "system",
      ["name", "description", "parameters"],
    ]);
  });

  test("a field that the server refuses is sent the other way, or not at all", async () => {
    const complaints = {
      max_tokens: "Use 'max_completion_tokens' instead",
      reasoning_effort: "Unknown: reasoning_effort",
      stream_options: "Extra inputs: stream_options",
    };
    const picky = ({ body }) => {
      const field = Object.keys(complaints).find((name) => name in body);
      return field ? refusing(400, { error: { message: complaints[field] } }) : "Done.";
    };
    const { requests, status } = await run([picky], { endpoint: { maxOutputTokens: 99, reasoningEffort: "high" } });
    expect(requests[0].body).toMatchObject({ max_tokens: 99, reasoning_effort: "high" });
    expect([status, requests.length, requests[3].body.max_completion_tokens]).toEqual(["completed", 4, 99]);
  });

  test("the history has a named result for each call, strings for texts, and nothing empty or ill-formed", async () => {
    const { history } = await run([
      [call("nonsense"), bash("true")],
      "",
      { text: "Half \ud83d", calls: [bash("echo '\udc00'")] },
      "Done.",
    ]);
    expect(history).toMatchObject([
      { role: "assistant", content: "" },
      { role: "tool", name: "nonsense", tool_call_id: "call_1_0" },
      { role: "tool", name: "bash", tool_call_id: "call_1_1", content: "[No output]" },
      { role: "user", content: expect.stringContaining("was empty") },
      { role: "assistant", content: "Half \ufffd" },
      { role: "tool", content: "\ufffd\n" },
    ]);
    expect(JSON.stringify(history)).not.toMatch(/\\ud/);
  });

  test("`tools` is there whenever the history has calls", async () => {
    const { requests } = await run([bash("true"), "Done."], { allowedTools: ["web_search"] });
    expect(requests.map(({ body }) => body.tools)).toEqual([_, []]);
  });

  test("a limit on output that is over the server's own is dropped", async () => {
    const picky = ({ body }) =>
      body.max_tokens
        ? refusing(400, "maximum context length is 9 (5 in the messages, 99 in the completion)")
        : "Done.";
    expect(await run([picky], { endpoint: { maxOutputTokens: 99 } })).toMatchObject({
      status: "completed",
      requests: { length: 2 },
    });
  });

  test("a model that says nothing has finished only if it has done something", async () => {
    const [idle, busy] = [await run([""]), await run([call("exec_shell", { command: "echo a" }), ""])];
    expect([idle.reason, busy.reason, busy.outputs]).toEqual(["unresolved", "resolved", ["a\n"]]);
  });

  test("after `length` the model is told, and goes on", async () => {
    const { answer, history } = await run([{ text: "One, ", finish: "length" }, "two."]);
    expect([answer, history[1].content]).toEqual(["One, two.", expect.stringContaining("length limit")]);
    expect(await run([{ text: "Again ", finish: "length" }])).toMatchObject({ reason: "unresolved", turns: 5 });
  });
});

describe("an overflowing context", () => {
  const overflowAfterWork = (refusal) => run([bash("seq 1500"), bash("true"), refusal, "Done."]);
  test.each([
    ...[
      "context_length_exceeded",
      "This model's Maximum Context Length is 8192",
      "prompt is too long",
      "Input is too long for requested model",
      "exceeds the context window",
      "exceeds the available context size",
      "greater than the context length",
      "maximum prompt length is 9",
      "Please reduce the length of the messages",
      "The input token count (1196265) exceeds the maximum",
      "exceeded model token limit",
      "context window exceeds limit",
    ].map((message) => [message, refusing(400, { error: { message } })]),
    ["an empty 400", refusing(400)],
    ["an empty 413", refusing(413)],
    ["an error in the stream", streamed({ error: { message: "prompt is too long" } })],
  ])("%s is met by compacting", async (_name, refusal) => {
    const { status, requests } = await overflowAfterWork(refusal);
    expect([status, requests.length]).toEqual(["completed", 4]);
    expect(requests[3].text.length).toBeLessThan(requests[2].text.length - 5000);
  });

  test("a 429 never is", async () => {
    const { requests } = await overflowAfterWork(refusing(429, "Tokens per minute: reduce the length of the messages"));
    expect(requests[3].text).toBe(requests[2].text);
  });

  test("with nothing to drop, the run fails with the server's words", async () => {
    expect(await run([refusing(400, "prompt is too long")])).toMatchObject({
      error: { category: "invalid_input", message: expect.stringContaining("prompt is too long. Shorten") },
      requests: { length: 1 },
    });
  });
});

describe("silence", () => {
  const silent = () => undefined;
  const stalling = (_request, response) => void response.write(sse(delta(0, "x", "bash", '{"command":"echo >> ran"}')));
  const dropping = (_request, response) =>
    void response.write(sse(delta(0, "x", "bash", '{"command":"echo >> ran"}')), () => response.destroy());

  test.each([
    ["stalls", stalling, { idleTimeoutMs: 200 }],
    ["is dropped", dropping, {}],
  ])("a stream that %s is asked for again, and no tool runs twice", async (_name, step, endpoint) => {
    const { read, status } = await run([bash("echo >> ran"), step, bash("echo >> ran"), "Done."], { endpoint });
    expect([status, read("ran")]).toEqual(["completed", "\n\n"]);
  });

  test("a server that never answers is a timeout", async () => {
    expect((await run([silent], { endpoint: { openTimeoutMs: 20 } })).error).toEqual({
      category: "timeout",
      message: "The model's server did not begin to answer within 0.02 s. It was tried 4 times.",
    });
  });

  test("only the agent's own limit ends a silence, and not that of Node's fetch", async () => {
    const { fetch } = globalThis;
    globalThis.fetch = () => Promise.reject(new Error("It gives up after 300 s"));
    expect((await run(["Done."]).finally(() => Object.assign(globalThis, { fetch }))).status).toBe("completed");
  });

  test("a kept connection that the server has closed costs no retry", async () => {
    const { status, ofType } = await run([bash("true"), (_request, response) => void response.destroy(), "Done."]);
    expect([status, ofType("retry")]).toEqual(["completed", []]);
  });
});
