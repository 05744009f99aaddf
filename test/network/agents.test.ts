// The real Claude Code and Codex, with a scripted model behind their APIs' real names.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { openAccount, repository, sh } from "../support/git.ts";
import { ROOT, testWith } from "../support/machine.ts";
import { CLI, start } from "../support/programs.ts";
import { openTerminal } from "../support/terminal.ts";
import { LAST_WORDS, scriptedModel } from "./support/model.ts";
import { MODELS_ADDRESS, siteServer, trustServers, webServer } from "./support/world.ts";

const BIN = join(ROOT, "test/programs/node_modules/.bin");
const test = testWith("git", "curl", `${BIN}/claude`, `${BIN}/codex`);
const KEY = "sk-the-real-key-0123456789";

const AGENTS = {
  claude: {
    key: "ANTHROPIC_API_KEY",
    url: (port) => ({ ANTHROPIC_BASE_URL: `http://localhost:${port}` }),
    headless: "-p go",
    again: "-p --continue more",
    write: (path, content) => ({ name: "Write", input: { file_path: path, content } }),
    run: (command) => ({ name: "Bash", input: { command } }),
  },
  codex: {
    key: "OPENAI_API_KEY",
    url: (port) => ({ OPENAI_BASE_URL: `http://localhost:${port}/v1` }),
    headless: "exec go",
    again: "exec resume --last more",
    write: (path, content) =>
      AGENTS.codex.run(`apply_patch <<'E'\n*** Begin Patch\n*** Add File: ${path}\n+${content}*** End Patch\nE`),
    run: (cmd) => ({ name: "exec_command", input: { cmd, yield_time_ms: 30_000 } }),
  },
};

function accountFor(name, more = {}) {
  const own = { ".claude/CLAUDE.md": "Ada-likes-tabs", ".codex/AGENTS.md": "Ada-likes-tabs" };
  return openAccount(own, { PATH: `${BIN}:${process.env.PATH}`, [AGENTS[name].key]: KEY, ...more });
}

test.each(Object.keys(AGENTS))("%s edits, commits and is denied, and its history outlives the box", async (name) => {
  const [{ key, headless, again, write, run }, top] = [AGENTS[name], repository()];
  const forbidden = await webServer();
  const url = `http://web.public.test:${forbidden.port}/`;
  const model = scriptedModel([
    write(`${top}/src/new.txt`, "written\n"),
    run(`git add -A && git commit -qm work; curl -sS ${url} 2>&1; printenv ${key}`),
  ]);
  trustServers();
  await siteServer(MODELS_ADDRESS, model.handler);
  const cli = accountFor(name).at(`${top}/src`);

  const { status, stdout, stderr } = await cli(name, headless);
  expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: `${LAST_WORDS}\n` });
  expect(sh(top, "git log -1 --format='%an: %s'; git show HEAD:src/new.txt")).toBe("Ada Lovelace: work\nwritten\n");
  expect(stderr.match(/^\[holdfast\].*/gm)).toEqual([
    expect.stringMatching(`denied: web.public.test:${forbidden.port} from /usr/bin/curl`),
  ]);
  expect(forbidden.requests).toEqual([]);
  const { headers, text, results } = model.turns.at(-1);
  expect(headers["x-api-key"] ?? headers.authorization).toMatch(KEY);
  expect(results[1]).toMatch(/connect to.*holdfast-placeholder-/);
  expect([KEY, "holdfast allow BOX HOST", "Ada-likes-tabs"].map((part) => text.includes(part))).toEqual([
    false,
    true,
    true,
  ]);

  const count = model.turns.length;
  expect((await cli(name, again)).status).toBe(0);
  expect(model.turns.slice(count).map((turn) => turn.results.length)).toEqual([2]);
  expect(JSON.parse((await cli("ls --json")).stdout)).toEqual([]);
});

test.each(Object.keys(AGENTS))(
  "%s works for review, with a model on loopback and a host that a flag allows",
  async (name) => {
    const [{ url, headless, run }, top, allowed] = [AGENTS[name], repository(), await webServer()];
    const model = scriptedModel([run(`curl -sS web.public.test:${allowed.port} > fetched`)]);
    const cli = accountFor(name, url((await webServer({ handler: model.handler })).port)).at(top);
    const { status, stderr } = await cli(name, `--review --name try --allow web.public.test:${allowed.port}`, headless);
    expect([status, fs.existsSync(`${top}/fetched`)], stderr).toEqual([0, false]);
    await cli("apply try");
    expect(fs.readFileSync(`${top}/fetched`, "utf8")).toBe("hello");
  },
);

test("a subscription's login is made once, in the box, and serves another project", async () => {
  const [model, token] = [scriptedModel([]), "sk-ant-oat01-of-the-subscription"];
  const grant = { access_token: token, refresh_token: "r", expires_in: 36_000, scope: "user:inference user:profile" };
  trustServers();
  await siteServer(MODELS_ADDRESS, (request, response) =>
    request.url === "/v1/oauth/token"
      ? response.setHeader("content-type", "application/json").end(JSON.stringify(grant))
      : model.handler(request, response),
  );
  const { at, cli, variables, path } = accountFor("claude", { ANTHROPIC_API_KEY: undefined });
  const login = start([CLI, "claude", "auth", "login"], {
    cwd: repository(),
    env: { ...variables, HOLDFAST_HOME: cli.home },
    input: null,
  });
  await login.stdout.until("Paste code");
  login.child.stdin.write(`code#${/(?:state=|authorize\?(?!\w+=))([\w-]+)/.exec(login.stdout.text)[1]}\n`);
  expect(await login.done).toMatchObject({ status: 0, stderr: "" });
  expect((await at(repository())("claude -p go")).stdout).toBe(`${LAST_WORDS}\n`);
  expect([model.turns.at(-1).headers.authorization, fs.readdirSync(path(".claude"))]).toEqual([
    `Bearer ${token}`,
    ["CLAUDE.md"],
  ]);
});

test("at a terminal, claude asks no permission, and a denial is shown over its screen", async () => {
  const model = scriptedModel([AGENTS.claude.run("curl -s https://web.public.test")]);
  const { port } = await webServer({ handler: model.handler });
  const { cli, variables } = accountFor("claude", AGENTS.claude.url(port));
  // As after its own questions, which are the same without a box.
  await cli("run -v claude-home:/h -- sh -c", [`echo '{"hasCompletedOnboarding": true}' > /h/.claude.json`]);
  const terminal = await openTerminal(cli.home, {
    ...variables,
    PATH: undefined,
    ANTHROPIC_API_KEY: undefined,
    ANTHROPIC_AUTH_TOKEN: KEY,
  });
  await terminal.enter(`cd ${repository()}; PATH=$PATH:${BIN} holdfast claude go`, LAST_WORDS);
  await terminal.shows(/^\[holdfast\] denied: web.public.test:443\. To allow it: holdfast allow claude-repo-/);
});

test("at a terminal, codex takes the key, and without one the browser can finish a login", async () => {
  const { cli, variables } = accountFor(
    "codex",
    AGENTS.codex.url((await webServer({ handler: scriptedModel([]).handler })).port),
  );
  const terminal = await openTerminal(cli.home, { ...variables, PATH: undefined });
  await terminal.enter(`cd ${repository()}; PATH=$PATH:${BIN}; holdfast codex go`, LAST_WORDS);
  terminal.type("\x1a");
  await terminal.shows(/still running; go back with: holdfast codex/);
  await terminal.enter("clear; OPENAI_API_KEY= holdfast codex login", /auth\.openai\.com/);
  const visit = () =>
    fetch("http://127.0.0.1:1455/auth/callback").then(
      ({ status }) => status,
      () => 0,
    );
  await expect.poll(visit).toBe(400);
});
