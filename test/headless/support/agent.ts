// The agent as a harness launches it, and as a program calls it.
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { runAgent } from "../../../src/index.ts";
import { ROOT, tempFolder, tempHome, writeFiles } from "../../support/machine.ts";
import { listen } from "../../support/streams.ts";
import { scriptedModel } from "./model.ts";

export const AGENT = join(ROOT, "entry/holdfast-agent.cjs");
export const KEY = "sk-live-4fJq9ZxW2mTb7RkV0nHs";
export const MASKED = "REDACTED".padEnd(KEY.length, "_");
export const QUICK_RETRIES = "[retry]\ninitial_delay = 0.001\n";
export const UNBOXED = "--sandbox danger-full-access";

function configFor({ url }, more = "") {
  return `provider = "openai"\n[providers.openai]\nbase_url = "${url}"\nmodel = "scripted-1"\napi_key_env = "MY_KEY"\n${more}`;
}

/** Every file under these folders, as text. */
export function textsUnder(...folders) {
  const paths = folders.flatMap((folder) =>
    fs.readdirSync(folder, { recursive: true }).map((name) => join(folder, name)),
  );
  return paths.filter((path) => fs.lstatSync(path).isFile()).map((path) => fs.readFileSync(path, "latin1"));
}

/** The real command, with an emptied environment, a fresh HOME and no stdin. A string is cut at its spaces. */
export async function openAgent(steps, { files = {}, config = "", env = {}, workspace = tempFolder("work") } = {}) {
  const model = await scriptedModel(steps);
  const [account, boxes] = [tempFolder("account"), tempHome()];
  const configFile = join(writeFiles(account, { "agent.toml": configFor(model, config) }), "agent.toml");
  const { PATH, HOLDFAST_KEEPER } = process.env;
  const variables = { PATH, HOLDFAST_KEEPER, HOME: account, HOLDFAST_HOME: boxes, MY_KEY: KEY, ...env };
  writeFiles(workspace, files);

  function begin(parts, { input, env: more, launcher = [] } = {}) {
    const words = parts.flatMap((part) => (typeof part === "string" ? part.split(" ") : part));
    const [program, ...args] = [...launcher, process.execPath, "--", AGENT, ...words];
    const stdio = [input === undefined ? "ignore" : "pipe", "pipe", "pipe"];
    const child = spawn(program, args, { cwd: account, env: { ...variables, ...more }, stdio });
    onTestFinished(() => void child.kill("SIGKILL"));
    child.stdin?.on("error", () => {}).end(input);
    const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => listen(stream.setEncoding("utf8")));
    const done = new Promise((resolve) => child.on("close", (status, signal) => resolve(status ?? signal))).then(
      (status) => ({
        status,
        stdout: stdout.text,
        stderr: stderr.text,
        get events() {
          return stdout.text
            .split("\n")
            .slice(0, -1)
            .map((line) => JSON.parse(line));
        },
        get results() {
          return this.events.filter(({ type }) => type === "tool_result");
        },
        get meta() {
          return this.events.find(({ type }) => type === "metadata")?.meta;
        },
      }),
    );
    return { child, stdout, stderr, done };
  }
  const before = ["--config", configFile, "--workspace", workspace];
  const streaming = [before, "exec --output-format stream-json"];
  return {
    ...model,
    account,
    boxes,
    workspace,
    configFile,
    variables,
    begin,
    /** With nothing but the config and the workspace before these words. */
    plain: (...parts) => begin([before, ...parts]).done,
    start: (...parts) => begin([...streaming, ...parts]),
    exec: (...parts) => begin([...streaming, ...parts]).done,
    execWith: (how, ...parts) => begin([...streaming, ...parts], how).done,
    read: (name) => fs.readFileSync(join(workspace, name), "utf8"),
    has: (name) => fs.existsSync(join(workspace, name)),
  };
}

/** One run in this process. It has no box unless `options` say so, and waits next to nothing between tries. */
export async function run(
  steps,
  { files = {}, endpoint = {}, workspace = tempFolder("work"), onEvent, ...options } = {},
) {
  const model = await scriptedModel(steps);
  const events = [];
  const home = options.home ?? tempHome();
  const result = await runAgent({
    prompt: "Do the task",
    endpoint: { url: model.url, model: "scripted-1", key: KEY, retry: { initialDelayMs: 1 }, ...endpoint },
    workspace: writeFiles(workspace, files),
    sandbox: "danger-full-access",
    onEvent: (event) => events.push(event) && onEvent?.(event),
    ...options,
    home,
  });
  const ofType = (wanted) => events.filter(({ type }) => type === wanted);
  return {
    ...result,
    requests: model.requests,
    sockets: model.sockets,
    workspace,
    home,
    events,
    ofType,
    results: ofType("tool_result"),
    outputs: ofType("tool_result").map(({ output }) => output),
    warnings: ofType("warning").map(({ message }) => message),
    text: ofType("text")
      .map(({ text }) => text)
      .join(""),
    /** The messages of the last request, after the system prompt and the task. */
    history: model.requests.at(-1)?.body.messages.slice(2),
    read: (name) => fs.readFileSync(join(workspace, name), "utf8"),
    has: (name) => fs.existsSync(join(workspace, name)),
  };
}
