// Anthropic's Messages API.
import { expect, test } from "vitest";
import { KEY, MASKED, run } from "./support/agent.ts";
import { anthropicEvents, bash, call, refusing, streamed } from "./support/model.ts";

const ANTHROPIC = { api: "anthropic", model: "claude-sonnet-4-5" };
const ask = (steps, endpoint = {}, options = {}) => run(steps, { endpoint: { ...ANTHROPIC, ...endpoint }, ...options });
const toolUse = (json) => [
  { type: "tool_use", id: "toolu_1", name: "bash", input: {} },
  { type: "input_json_delta", partial_json: json },
];

test("tools run, their results go back together, and the prompt is cached", async () => {
  const { requests, answer, usage } = await ask([
    { text: "Trying.", calls: [bash("echo a"), call("read", { path: "absent" })] },
    "Done.",
  ]);
  const { url, headers, body } = requests[1];
  expect([url, headers["x-api-key"], headers.authorization, headers["anthropic-version"]]).toEqual([
    "/v1/messages",
    KEY,
    undefined,
    "2023-06-01",
  ]);
  expect(body).toMatchObject({
    model: ANTHROPIC.model,
    stream: true,
    max_tokens: 32_000,
    system: [{ cache_control: { type: "ephemeral" } }],
  });
  expect(body.messages.slice(1)).toMatchObject([
    {
      role: "assistant",
      content: [{ text: "Trying." }, { type: "tool_use", input: { command: "echo a" } }, { type: "tool_use" }],
    },
    {
      role: "user",
      content: [
        { tool_use_id: "call_1_0", content: "a\n" },
        { is_error: true, cache_control: { type: "ephemeral" } },
      ],
    },
  ]);
  expect([answer, usage]).toEqual([
    "Done.",
    { inputTokens: 200, outputTokens: 20, cacheReadTokens: 100, cacheWriteTokens: 20 },
  ]);
});

test("thinking is never shown, and goes back with its signature, but only to its own model", async () => {
  const blocks = [
    [
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking: "Hmm" },
      { type: "signature_delta", signature: "c2ln" },
    ],
    [{ type: "redacted_thinking", data: "b3BhcXVl" }],
    toolUse('{"command":"true"}'),
  ];
  const { requests, text, home, workspace } = await ask([streamed(...anthropicEvents(blocks, "tool_use")), "Done."], {
    reasoningEffort: "low",
  });
  expect([text, requests[0].body.thinking]).toEqual(["Done.", { type: "enabled", budget_tokens: 2048 }]);
  expect(requests[1].body.messages[1].content.slice(0, 2)).toEqual([
    { type: "thinking", thinking: "Hmm", signature: "c2ln" },
    { type: "redacted_thinking", data: "b3BhcXVl" },
  ]);

  const other = await run(["Done."], { home, workspace, resume: true });
  expect(other.requests[0].text).toContain("toolu_1");
  expect(other.requests[0].text).not.toMatch(/Hmm|c2ln/);
});

test("a stream that is cut, or overloaded at its start or later, is asked for again", async () => {
  const whole = anthropicEvents([toolUse('{"command":"echo >> ran"}')], "tool_use");
  const overloaded = { type: "error", error: { type: "overloaded_error", message: "Overloaded" } };
  const steps = [
    streamed(...whole.slice(0, -2)),
    streamed(overloaded),
    streamed(whole[0], overloaded),
    streamed(...whole),
    refusing(529),
    "Done.",
  ];
  const { status, read, ofType } = await ask(steps);
  expect([status, read("ran")]).toEqual(["completed", "\n"]);
  expect(ofType("retry").map(({ reason }) => /cut off|Overloaded|529/.exec(reason)?.[0])).toEqual([
    "cut off",
    "Overloaded",
    "Overloaded",
    "529",
  ]);
});

test("a call that max_tokens cut is not run", async () => {
  const { results, has } = await ask([
    streamed(...anthropicEvents([toolUse('{"command":"touch ran')], "max_tokens")),
    "Done.",
  ]);
  expect([results[0].output, has("ran")]).toEqual([expect.stringContaining("length limit"), false]);
});

test("a refusal gives the server's words, less the key", async () => {
  const body = { type: "error", error: { type: "authentication_error", message: `invalid x-api-key ${KEY}` } };
  expect((await ask([refusing(401, body)])).error).toEqual({
    category: "authentication",
    message: `The model's server answered 401: invalid x-api-key ${MASKED}. Check the key.`,
  });
});
