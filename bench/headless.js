// The headless agent, against a scripted model on loopback.
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { compare, median, milliseconds, runProgram, timed, withoutExtraRoots } from "./measure.js";

const AGENT = join(import.meta.dirname, "../entry/holdfast-agent.cjs");
const SANDBOXES = { "with no box": "danger-full-access", "in a box": "workspace-write" };
const CALLS = 200;
const SIDE_BY_SIDE = 50;

function reply(command) {
  const call = command && { index: 0, id: "call", function: { name: "bash", arguments: JSON.stringify({ command }) } };
  const delta = call ? { tool_calls: [call] } : { content: "Done." };
  return `data: ${JSON.stringify({ choices: [{ delta, finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`;
}

/** `answer` is given each request's body, and resolves to the command to run next, if any. */
async function withModel(folder, answer, work) {
  const server = createServer(async (request, response) => {
    response.end(reply(await answer(Buffer.concat(await request.toArray()))));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const config = join(folder, "agent.toml");
  const provider = `base_url = "http://127.0.0.1:${server.address().port}/v1"\nmodel = "m"\napi_key_env = "KEY"`;
  fs.writeFileSync(config, `provider = "openai"\n[providers.openai]\n${provider}\n`);
  const env = { ...withoutExtraRoots(), KEY: "sk-0123456789abcdefghij", CODEWHALE_HOME: join(folder, "state") };
  const launch = (sandbox, name = "workspace") => {
    const workspace = join(folder, name);
    fs.mkdirSync(workspace, { recursive: true });
    const flags = ["--auto", "--sandbox", sandbox, "--output-format", "stream-json"];
    return runProgram(
      [process.execPath, AGENT, "--config", config, "--workspace", workspace, "exec", ...flags, name],
      env,
    );
  };
  return work(launch, env).finally(() => server.close());
}

function launchCase(folder, [where, sandbox]) {
  let askedAt = 0;
  const answer = () => {
    askedAt = performance.now();
  };
  const measure = async (launch, env) => {
    const ours = [];
    const toFirstRequest = async () => {
      const startedAt = performance.now();
      await launch(sandbox);
      ours.push(askedAt - startedAt);
    };
    const { peer } = await compare({
      ours: toFirstRequest,
      peer: () => runProgram([process.execPath, "-e", "0"], env),
      rounds: 40,
    });
    return { ours: ours.slice(-peer.length), peer };
  };
  return {
    key: "headless",
    work: `The agent's launch to its first request, ${where}`,
    peer: "`node -e 0`",
    atMost: 6,
    measure: () => withModel(folder, answer, measure),
  };
}

/** From the model's reply to its next request: all that the agent does for a call, the command included. */
function callCase(folder, [where, sandbox]) {
  const times = { ours: [], peer: [] };
  let repliedAt;
  const answer = async () => {
    if (repliedAt) times.ours.push(performance.now() - repliedAt);
    if (times.ours.length === CALLS) return undefined;
    times.peer.push(await timed(() => runProgram(["bash", "-c", "true"])));
    repliedAt = performance.now();
    return "true";
  };
  const measure = async (launch) => {
    await launch(sandbox);
    const added = median(times.ours) - median(times.peer);
    return {
      ...times,
      note: `A shell call ${where} adds ${milliseconds(added)}, ${added <= 5 ? "within" : "over"} the target of 5 ms.`,
    };
  };
  return {
    key: "headless",
    work: `A shell call, from the reply to the next request, ${where}`,
    peer: "Node's spawn of bash",
    measure: () => withModel(folder, answer, measure),
  };
}

/** Each waits until all have begun, and has to get back its own word, through its own box's /tmp. */
function crowdCase(folder) {
  let arrive = () => {};
  const answer = async (body) => {
    const [, { content: word }, , result] = JSON.parse(body).messages;
    if (result)
      return result.content === `${word}\n` ? undefined : Promise.reject(new Error(`${word} got ${result.content}`));
    await arrive();
    return `echo ${word} > /tmp/word; cat /tmp/word`;
  };
  const measure = async (launch) => {
    const names = Array.from({ length: SIDE_BY_SIDE }, (_, index) => `run-${index}`);
    const peer = await timed(async () => {
      for (const name of names) await launch("workspace-write", name);
    });
    const waiting = [];
    arrive = () =>
      new Promise((resolve) => waiting.push(resolve) === SIDE_BY_SIDE && waiting.map((release) => release()));
    const ours = await timed(() => Promise.all(names.map((name) => launch("workspace-write", name))));
    return {
      ours: [ours],
      peer: [peer],
      note: `All ${SIDE_BY_SIDE} runs side by side ended well, each with its own result.`,
    };
  };
  return {
    key: "headless",
    work: `${SIDE_BY_SIDE} runs of the agent side by side, in boxes on one home`,
    peer: "one after another",
    atMost: 1,
    measure: () => withModel(folder, answer, measure),
  };
}

export function headlessCases(folder) {
  const sandboxes = Object.entries(SANDBOXES);
  return [
    ...sandboxes.map((each) => launchCase(folder, each)),
    ...sandboxes.map((each) => callCase(folder, each)),
    crowdCase(folder),
  ];
}
