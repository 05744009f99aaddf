import * as fs from "node:fs";
import { expect } from "vitest";
import { LAST_WORDS } from "../../network/support/model.ts";
import { webServer } from "../../network/support/world.ts";
import { ROOT, writeFiles } from "../../support/machine.ts";
import type { Guide } from "../follow.ts";
import { busyModel, CLAUDE, CLAUDE_IS_READY, installClaude, internet, KEY, registries, tinyImage } from "../world.ts";

const agents: Guide = async (desk) => {
  await internet(desk, { "api.anthropic.com": await installClaude(desk) });
  await webServer({ port: 5432 });
  desk.write({ ".env": "SECRET=1\n" });
  desk.env.GITHUB_TOKEN = KEY;
  let [box, claude] = [null, null];
  const inBox = async (script) => (await box.run(["sh", "-c", script])).stdout;
  const join = async (shell) => {
    await shell.shows(CLAUDE_IS_READY);
    [box, claude] = [await desk.box((await desk.running())[0]), shell];
  };
  // With Enter in the same write, it could be taken for a paste.
  const tell = async (text) => {
    claude.type(text);
    await claude.shows(text);
    claude.type("\r");
  };
  const leave = async () => {
    await tell("/exit");
    expect(await claude.status()).toBe(0);
  };
  /** Tries a script in the agent's box, and ends the agent. */
  const giving = (script, wanted) => ({
    async during(shell) {
      await join(shell);
      expect(await inBox(script)).toMatch(wanted);
      await leave();
    },
  });
  return {
    "or: holdfast codex": { stays: true, during: join },
    "holdfast watch": {
      values: { "claude-site-3f9c0a": () => box.name, "from /usr/bin/claude": `from ${fs.realpathSync(CLAUDE)}` },
      async during(shell) {
        await tell("Get to work");
        await claude.shows(LAST_WORDS);
        await inBox("curl -s https://docs.example.com");
        await box.exec(["python3", "-m", "http.server", "5173"]);
        await shell.shows("port 5173");
        await shell.shows("Press 1");
        shell.type("1");
        await shell.shows("is allowed from now on");
        expect(await inBox("curl -s https://docs.example.com")).toMatch("This is docs.example.com");
        await leave();
      },
      after: async () => expect(await (await desk.runtime()).list()).toEqual([]),
    },
    "--preset npm": giving("curl -s https://registry.npmjs.org", "This is registry.npmjs.org"),
    "--github": giving("printenv GH_TOKEN GITHUB_TOKEN", "holdfast-placeholder-"),
    "--host-port": giving("curl -s localhost:5432", "hello"),
    "--hide": giving("wc -c .env", "0 .env"),
    "--review  ": {
      ...giving("echo more >> README.md", ""),
      after: () => expect(desk.read("README.md")).toBe("A site\n"),
    },
    "fix the tests": { prints: LAST_WORDS },
  };
};

const headless: Guide = async (desk) => {
  const model = await busyModel();
  await internet(desk, { "api.openai.com": model.handler, "api.anthropic.com": model.handler });
  await webServer({ port: 8000, handler: model.handler });
  desk.write({ "task.md": "The task of the file", "project/README.md": "" });
  desk.env.ANTHROPIC_API_KEY = KEY;
  const asked = (...texts) => expect(texts.filter((text) => !model.requests.at(-1).text.includes(text))).toEqual([]);
  return {
    "OPENAI_API_KEY=…": { values: { "…": KEY } },
    MODEL: { values: { MODEL: "some-model" }, prints: "Done" },
    "--continue": { after: () => asked("Make the tests pass", "Now add a test") },
    "--review": { prints: "holdfast diff", after: () => expect(desk.read("work.txt")).toBe("work\nwork\n") },
    "task.md": { after: () => asked("The task of the file") },
    runAgent: {
      around: ['const model = "some-model";', 'console.log("", status, answer, !!usage, !!sessionId);'],
      prints: "Done completed Done true true",
      after: () => expect(desk.read("project/work.txt")).toBe("work\n"),
    },
  };
};

const harnesses: Guide = async (desk) => {
  await internet(desk, await registries(["library/task:latest"], tinyImage({}, ["testbed/"])));
  const config = `provider = "vllm"\n[providers.vllm]\nbase_url = "${(await busyModel()).url}"\nmodel = "m"\n`;
  desk.write({ "C.toml": config, "task.md": "The task", "DIR/README.md": "" });
  return {
    "holdfast-agent": { values: { IMAGE: "task" }, prints: '{"type":"done"' },
    "--workspace DIR": { after: () => expect(desk.read("DIR/work.txt")).toBe("work\n") },
    "--patch-out": { after: async () => expect(await desk.sh("git apply task.patch && cat work.txt")).toBe("work") },
  };
};

const headlessConfig: Guide = async (desk) => {
  const model = await busyModel();
  const requests = await internet(desk, { "llm.example.com": model.handler });
  Object.assign(desk.env, { WORK_KEY: KEY, MY_TOKEN: "my-token" });
  const state = `${desk.data}/headless`;
  const tools = () => model.requests.at(-1).body.tools.map((tool) => tool.function.name);
  return {
    "[providers.work]": {
      async read(text) {
        writeFiles(state, { "config.toml": text });
        expect(await desk.sh("holdfast agent --profile careful exec --auto go")).not.toMatch("warning");
        expect(model.requests.at(-1)).toMatchObject({
          headers: { authorization: `Bearer ${KEY}` },
          body: { model: "some-model" },
        });
        expect(tools()).not.toContain("write");
      },
    },
    mcpServers: {
      async read(text) {
        const server = `import(process.argv[1] = "${ROOT}/test/headless/support/mcp-server.js")`;
        writeFiles(state, { "mcp.json": text, "tools/server.js": server });
        expect(await desk.sh("holdfast agent exec --auto go")).not.toMatch("is ignored");
        expect(tools()).toContain("mcp_local_add");
        expect(requests.find(({ url }) => url === "/mcp").headers.authorization).toBe("Bearer my-token");
      },
    },
  };
};

const profiles: Guide = async (desk) => ({
  "program: aider": {
    async read(text) {
      writeFiles(desk.data, { "agents/aider.yaml": text });
      desk.install({ aider: 'echo "$1 $2 $ANTHROPIC_API_KEY"; cat "$3"' });
      const output = await desk.sh(`ANTHROPIC_API_KEY=${KEY} holdfast aider`);
      expect(output).toMatch(/--yes-always --read holdfast-placeholder-.*holdfast allow/s);
    },
  },
});

const project: Guide = async (desk) => ({
  "presets: [npm]": {
    async read(text) {
      await internet(desk);
      desk.write({ "holdfast.yaml": text, ".env": "SECRET=1\n" });
      desk.env.STRIPE_SECRET_KEY = KEY;
      await desk.sh("holdfast trust < /dev/null");
      const script = "wc -c .env; echo $STRIPE_SECRET_KEY; curl -s https://docs.example.com";
      const output = await desk.sh(`holdfast run -- sh -c '${script}'`);
      expect(output).toMatch(/^0 .env\nholdfast-placeholder-.*\nThis is docs.example.com$/m);
    },
  },
});

export const AGENT_GUIDES = {
  "docs/agents.md": agents,
  "docs/headless.md": headless,
  "docs/harnesses.md": harnesses,
  "docs/headless-config.md": headlessConfig,
  "docs/profiles.md": profiles,
  "docs/project.md": project,
};
