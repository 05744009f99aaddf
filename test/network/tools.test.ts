// What an agent needs at work: a browser, a database, and the user's answer to a denial.
import { join } from "node:path";
import { expect, test } from "vitest";
import { openAccount } from "../support/git.ts";
import { ROOT, testWith } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { openCli } from "../support/programs.ts";
import { openTerminal } from "../support/terminal.ts";
import { PYTHON, webServer } from "./support/world.ts";

const PLAYWRIGHT = join(ROOT, "test/programs/node_modules/playwright-core");

testWith("chromium", PLAYWRIGHT)("Playwright drives Chromium, which reaches only what is allowed", async () => {
  const page = "<button onclick='this.innerText = 6 * 7'>Go</button>";
  const [allowed, other] = [
    await webServer({ handler: (_, response) => response.setHeader("content-type", "text/html").end(page) }),
    await webServer(),
  ];
  const script = `const browser = await (await import("/playwright/index.mjs")).chromium.launch({ executablePath: "/usr/bin/chromium" });
    const page = await browser.newPage();
    await page.goto("http://web.public.test:${allowed.port}");
    await page.click("button");
    console.log(await page.innerText("button"), (await page.screenshot()).toString("latin1", 1, 4));
    await page.goto("http://web.public.test:${other.port}").catch((error) => console.log(error.message.match(/ERR_\\w+/)[0]));
    await browser.close();`;
  const flags = `-v ${PLAYWRIGHT}:/playwright:ro --allow web.public.test:${allowed.port}`;
  const { stdout, stderr } = await openCli()(`run ${flags} -- node --input-type=module -e`, [script]);
  expect(stdout, stderr).toBe("42 PNG\nERR_NETWORK_ACCESS_DENIED\n");
});

test("a box has Playwright's browsers, and not their profiles", async () => {
  const { cli } = openAccount({
    ".cache/ms-playwright/chromium-1200/chrome": "",
    ".cache/ms-playwright/mcp-chrome/Cookies": "",
  });
  expect((await cli("run -- find .cache -type f")).stdout).toBe(".cache/ms-playwright/chromium-1200/chrome\n");
});

testWith(...POSTGRES)("psql reaches the host's database through --host-port", async () => {
  const { port } = await startPostgres();
  const query = ["psql", `postgresql://app@localhost:${port}/postgres`, "-Atc", "select 6 * 7"];
  const cli = openCli();
  const results = [await cli(`run --host-port ${port} --`, query), await cli("run --", query)];
  expect(results).toMatchObject([{ stdout: "42\n", stderr: "" }, { status: 2 }]);
});

testWith("curl", "python3")("watch shows decisions and servers as they come, and a key allows one host", async () => {
  const [cli, { port }] = [openCli(), await webServer()];
  const fetch = async (name) => (await cli(`exec dev -- curl -s ${name}.public.test:${port}`)).stdout;
  await cli("run -d --name dev");
  await fetch("early");
  const terminal = await openTerminal(cli.home);
  await terminal.enter(
    "holdfast watch",
    /denied early\.public\.test:\d+ from \/usr\/bin\/curl\. Press 1 to allow it\.$/,
  );
  await cli("exec dev --", [PYTHON, "-c", `import socket; socket.create_connection(("*.public.test", ${port}))`]);
  await fetch("late");
  await terminal.shows(/late\.public\.test.* Press 2/);
  terminal.type("2");
  await terminal.shows(/late\.public\.test:\d+ is allowed from now on/);
  expect([await fetch("early"), await fetch("late")]).toEqual(["", "hello"]);
  await terminal.shows(/allowed late\.public\.test/);

  await cli(`exec -d dev -- ${PYTHON} -m http.server 5173`);
  await terminal.shows(/listening on port 5173\. To reach it: holdfast forward dev 5173$/);
  expect(terminal.text().match(/listening on|denied early/g)).toHaveLength(2);
  terminal.type("q");
  await terminal.shows(/host>$/);
  expect((await cli.json("inspect dev")).status).toBe("running");
});
