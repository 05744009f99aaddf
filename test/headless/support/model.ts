// A scripted model on loopback, behind OpenAI's Chat Completions and Anthropic's Messages.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { serve } from "../../support/servers.ts";

export const USAGE = { prompt_tokens: 100, completion_tokens: 10 };

export const call = (name, input = {}) => ({ name, input });
export const bash = (command, more = {}) => call("bash", { command, ...more });

export const chunk = (delta, finish_reason = null, more = {}) => ({
  choices: [{ index: 0, delta, finish_reason }],
  ...more,
});
export const sse = (...events) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");

/** A step that sends exactly these events. */
export const streamed =
  (...events) =>
  (_, response) =>
    void response.end(sse(...events));

export const refusing =
  (status, body = "", headers = {}) =>
  (_, response) =>
    void response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));

function asOpenAi({ text, calls, usage = USAGE, finish = calls.length > 0 ? "tool_calls" : "stop" }, { stream }) {
  const tool_calls = calls.map(({ id, name, input }, index) => ({
    index,
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  }));
  if (!stream) return JSON.stringify({ choices: [{ message: { content: text }, finish_reason: finish }], usage });
  const deltas = [{ role: "assistant", content: text }, ...tool_calls.map((each) => ({ tool_calls: [each] }))];
  return sse(...deltas.map((delta) => chunk(delta)), chunk({}, finish), { choices: [], usage }, "[DONE]");
}

export function anthropicEvents(blocks, stop_reason) {
  const usage = { input_tokens: 40, cache_read_input_tokens: 50, cache_creation_input_tokens: 10, output_tokens: 1 };
  return [
    { type: "message_start", message: { id: "msg_1", role: "assistant", model: "m", content: [], usage } },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 10 } },
    { type: "message_stop" },
  ];
}

function asAnthropic({ text, calls }) {
  const blocks = [
    ...(text
      ? [
          [
            { type: "text", text: "" },
            { type: "text_delta", text },
          ],
        ]
      : []),
    ...calls.map(({ id, name, input }) => [
      { type: "tool_use", id, name, input: {} },
      { type: "input_json_delta", partial_json: JSON.stringify(input) },
    ]),
  ];
  return sse(...anthropicEvents(blocks, calls.length > 0 ? "tool_use" : "end_turn"));
}

function replyOf(step) {
  if (typeof step === "string") return { text: step };
  return Array.isArray(step) ? { calls: step } : step.name ? { calls: [step] } : step;
}

/**
 * Each step answers one request, and the last answers all that follow. A step is a text, a call, a list of calls, or
 * `{ text, calls, usage, finish }`. Or it is a function of the request and the response, which gives one or answers.
 */
export async function scriptedModel(steps, create = createServer) {
  const requests = [];
  const server = create(async (request, response) => {
    const { url, method, headers } = request;
    const body = await json(request);
    const asked = { url, method, headers, body, text: JSON.stringify(body) };
    const number = requests.push(asked);
    response.setHeader("content-type", body.stream ? "text/event-stream" : "application/json");
    let step = steps[Math.min(number, steps.length) - 1];
    while (typeof step === "function") step = await step(asked, response);
    if (step === undefined) return;
    const { text = "", calls = [], ...more } = replyOf(step);
    const reply = { text, calls: calls.map((each, index) => ({ id: `call_${number}_${index}`, ...each })), ...more };
    response.end(url.endsWith("/messages") ? asAnthropic(reply) : asOpenAi(reply, body));
  });
  const { port, sockets } = await serve(server);
  return { requests, sockets, port, url: `http://127.0.0.1:${port}/v1` };
}
