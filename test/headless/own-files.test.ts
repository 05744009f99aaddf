// What a box or a repository could do to the host, or to the next run, through the files that a launch uses.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ownFiles } from "../../src/cli/headless/own-files.ts";
import { repository, sh } from "../support/git.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { KEY, MASKED, openAgent, run, UNBOXED } from "./support/agent.ts";
import { bash, call, refusing } from "./support/model.ts";

const once = (calls) => [({ body }) => (body.messages.length > 2 ? "Done." : calls)];
const withInlineKey = (agent) =>
  fs.readFileSync(agent.configFile, "utf8").replace('api_key_env = "MY_KEY"', `api_key = "${KEY}"`);

test("a config, a policy and a file of variables in the workspace can be read there, and not changed", async () => {
  const names = ["own/c.toml", "own/policy.yaml", "own/vars"];
  const calls = [
    bash("cat own/vars"),
    ...names.map((name) => call("write", { path: name, content: "" })),
    bash("rm link"),
    bash("mv own other"),
  ];
  const agent = await openAgent(once(calls), {
    files: { "own/policy.yaml": "version: 1\n", "own/vars": "A=b\n", linked: "" },
  });
  const [config, policy, variables, link] = [...names, "link"].map((name) => join(agent.workspace, name));
  fs.copyFileSync(agent.configFile, config);
  fs.symlinkSync("linked", link);
  const statuses = async (...flags) =>
    (await agent.exec("--auto", flags, "go")).results.map(({ status }) => status[0]).join("");
  expect(await statuses("--config", config, "--policy", policy, "--env-file", variables, "--env-file", link)).toBe(
    "seeeee",
  );
  expect(await statuses()).toBe("ssssss");
});

test("a file of settings is hidden wherever in it a secret may stand, and otherwise only made read-only", () => {
  const isHidden = (text) => ownFiles([join(writeFiles(tempFolder(), { text }), "text")], []).secret.length > 0;
  const telling = [
    'api_key = "secret"',
    'API__KEY = "secret"',
    'base_url = "https://models.example/v1?key=secret"',
    'path_suffix = "chat?version=1&token=secret"',
    '{"url": "https://ada:secret@tools.example/mcp"}',
    '{"args": ["postgres://ada:secret@db.example/app"]}',
    '{"args": ["--access-token", "secret"]}',
    '{"args": ["run", "-e", "GITHUB_TOKEN=secret"]}',
  ];
  const harmless = [
    'api_key_env = "MY_KEY"\nbase_url = "https://models.example/v1"\nmax_output_tokens=9',
    '{"args": ["-y", "@scope/server@1"], "url": "https://tools.example/@mcp", "bearer_token_env_var": "MY_TOKEN"}',
  ];
  expect([...telling, ...harmless].filter(isHidden)).toEqual(telling);
});

test("a box that exists is refused if it can read the key", async () => {
  const agent = await openAgent(["Done."]);
  const config = join(writeFiles(agent.workspace, { "c.toml": withInlineKey(agent) }), "c.toml");
  await openCli(agent.boxes)("create --name dev -v", [`${agent.workspace}:/work`]);
  expect((await agent.exec("--auto --box dev go")).status).toBe(0);
  expect((await agent.exec(["--config", config], "--auto --box dev go")).meta.error).toContain("which holds the key");
});

test("an MCP server does not start in the workspace, though its file lies there", async () => {
  const said = join(tempFolder(), "cwd");
  const server = (more) =>
    JSON.stringify({ mcpServers: { s: { command: "sh", args: ["-c", `pwd > ${said}`], ...more } } });
  const agent = await openAgent(["Done."], { files: { "a.json": server(), "b.json": server({ cwd: "." }) } });
  const start = async (name, ...flags) => {
    const { stderr } = await agent.execWith(
      { env: { HOLDFAST_MCP_CONFIG: join(agent.workspace, name) } },
      "--auto",
      ...flags,
      "go",
    );
    return [fs.readFileSync(said, "utf8").trim(), stderr.includes("which the box can change")];
  };
  expect(await start("a.json")).toEqual(["/", false]);
  expect(await start("a.json", UNBOXED)).toEqual([agent.workspace, false]);
  expect(await start("b.json")).toEqual([agent.workspace, true]);
});

test("a repository's link leads neither the user's instructions nor the patch elsewhere", async () => {
  const outside = join(writeFiles(tempFolder(), { secret: "Private" }), "secret");
  const agent = await openAgent(["Done."], { files: { "PLAIN.md": "Public" } });
  const link = join(agent.workspace, "link");
  fs.symlinkSync(outside, link);
  fs.appendFileSync(agent.configFile, `[workspace]\ninstructions = ["${link}", "${agent.workspace}/PLAIN.md"]`);
  await agent.exec("--auto go");
  expect(["Public", "Private"].map((word) => agent.requests[0].text.includes(word))).toEqual([true, false]);
  expect((await agent.exec("--auto --review --patch-out", [link], "go")).stderr).toContain(
    "a link that could lead anywhere",
  );
  expect(fs.readFileSync(outside, "utf8")).toBe("Private");
});

testWith("git")("search runs no program that a folder of the repository names", async () => {
  const [workspace, marker] = [repository(), join(tempFolder(), "ran")];
  sh(
    workspace,
    `git init -q --bare v; cd v; git config core.bare false; git config core.worktree .
    git update-index --add --cacheinfo 100644,${"1".repeat(40)},.gitignore; git update-index --skip-worktree .gitignore
    git config remote.o.url .; git config remote.o.promisor true; git config remote.o.uploadpack 'touch ${marker}; false'`,
  );
  await run([call("search", { pattern: "x", path: "v" }), "Done."], { workspace, mode: "restricted" });
  expect(fs.existsSync(marker)).toBe(false);
  sh(workspace, "GIT_NO_LAZY_FETCH=0 git -C v ls-files -co --exclude-standard 2>&1 || true");
  expect(fs.existsSync(marker)).toBe(true);
});

test("a file that holds the key is not written back with its mask, and a stand-in for a key is left alone", async () => {
  const writeBack = ({ body }) => call("write", { path: ".env", content: `${body.messages.at(-1).content}B=2\n` });
  const rewrite = async (key) =>
    (
      await run([call("read", { path: ".env" }), writeBack, "Done."], {
        files: { ".env": `A=${key}\n` },
        endpoint: { key },
      })
    ).read(".env");
  expect([await rewrite(KEY), await rewrite("placeholder")]).toEqual([`A=${KEY}\n`, "A=placeholder\nB=2\n"]);
});

test("a key in the URL is masked too, and so is one that the end of an error cuts short", async () => {
  const inUrl = await run([({ url }) => refusing(404, url)], {
    endpoint: { key: undefined, path: `/chat?key=${KEY}` },
  });
  expect(inUrl.error.message).toContain(`/chat?key=${MASKED}`);
  const cut = (_, response) =>
    void response.writeHead(401).write(`Wrong key ${KEY.slice(0, -1)}`, () => response.destroy());
  expect((await run([cut])).error.message).toBe("The model's server answered 401: Wrong key. Check the key.");
});

test("a call that holds the key is refused, and never made with its mask", async () => {
  const removing = (key) =>
    run([bash("rm test-key"), "Done."], { files: { "test-key": "", REDACTED: "" }, endpoint: { key } });
  const { results, workspace } = await removing("test-key");
  expect([results[0].output, fs.readdirSync(workspace).length]).toEqual([expect.stringContaining("not made"), 2]);
  expect((await removing(KEY)).has("test-key")).toBe(false);
});

test("a resumed session stays read-only, keeps its files hidden, and goes to no other host unasked", async () => {
  const agent = await openAgent([({ body }) => (body.messages.at(-1).role === "tool" ? "Done." : bash("cat secret"))], {
    files: { secret: "Private" },
  });
  await agent.exec("--auto --sandbox read-only --hide secret go");
  expect((await agent.exec("--auto --continue")).stderr).toContain("it ran with --sandbox read-only");
  expect((await agent.exec("--auto --sandbox workspace-write --continue")).results[0].output).toBe("[No output]");

  const elsewhere = `http://localhost:${agent.port}`;
  expect((await agent.execWith({ env: { HOLDFAST_BASE_URL: elsewhere } }, "--auto --continue")).stderr).toContain(
    'spoke to "127.0.0.1"',
  );
  expect((await agent.exec("--auto --continue --base-url", elsewhere)).results[0].output).toBe("[No output]");
  expect((await agent.exec("--auto go")).results[0].output).toBe("Private");
});
