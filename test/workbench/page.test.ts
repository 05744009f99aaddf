import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { browserTest, NARROW, sharedChromium, WIDE } from "./browser.ts";
import { button, listed, sharedShellGateway } from "./rig.ts";

const openOrg = sharedShellGateway();
const openBrowser = sharedChromium();

async function openShell(options = {}) {
  const org = await openOrg();
  const browser = await openBrowser(org.admin, options);
  return { ...org, ...browser, browser, shell: await browser.newTerminal("local") };
}

async function sizeOf(caller, pane) {
  const { cols, rows } = await caller.call("terminals.get", { terminal: await pane.terminal() });
  return { cols, rows };
}

/** Stands between a page and the gateway, from its next load. */
async function tapSocket(page) {
  const tap = { typed: "", said: [], links: 0, mutedLink: 0, show: (_text) => {} };
  await page.routeWebSocket(/workbench$/, (socket) => {
    const [server, link] = [socket.connectToServer(), ++tap.links];
    socket.onMessage((message) => {
      if (typeof message === "string") tap.said.push(JSON.parse(message));
      else tap.typed += message.subarray(4).toString("latin1");
      server.send(message);
    });
    server.onMessage((message) => {
      if (typeof message !== "string")
        tap.show = (text) => socket.send(Buffer.concat([message.subarray(0, 4), Buffer.from(text)]));
      if (tap.mutedLink !== link) socket.send(message);
    });
  });
  return tap;
}

function pasteInto(pane, text) {
  return pane.locator.locator(".xterm-helper-textarea").evaluate((field, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
  }, text);
}

browserTest()("a link, an invite and a token each sign in, and a viewer is offered only what they may do", async () => {
  const { admin, gateway, name } = await openOrg();
  const { page, row } = await openBrowser();
  const { link } = await admin.call("sessions.createLink");
  await page.goto(link);
  await row("local").waitFor();
  expect(page.url()).toBe(`${gateway.url}/`);
  await button(page, "Org default").click();
  await page.getByRole("menuitemradio", { name, exact: true }).click();
  await button(page, `Org ${name}`).waitFor();
  expect(await button(page, "Add a host…").count()).toBeGreaterThan(0);

  await button(page, "Signed in as admin").click();
  await page.getByRole("menuitem", { name: "Sign out" }).click();
  await page.getByText("holdfast workbench").waitFor();
  await page.goto(link);
  await page.getByText("has been used, or has expired").waitFor();

  await page.goto((await admin.call("invites.create", { name: "vera", role: "viewer" })).link);
  await button(page, "Accept the invite").click();
  const token = await page.locator("code", { hasText: /^hf/ }).textContent();
  await button(page, "Open the workbench").click();
  await page.getByText("Nothing is open").waitFor();
  expect(await page.getByText(/Add a host|New sandbox|New workspace|^local$/).count()).toBe(0);

  const { items } = await admin.call("tokens.list");
  await admin.call("tokens.revoke", { token: items.findLast(({ holder }) => holder === "vera").id });
  await page.getByText("Your session has ended").waitFor();
  await page.getByLabel("Token").fill("hft_wrong");
  await button(page, "Sign in").click();
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await button(page, "Signed in as vera").waitFor();
});

browserTest()("splits across places outlive a reload and the gateway, and nothing is typed meanwhile", async () => {
  const { admin, gateway, browser, page, shell, panes } = await openShell();
  await admin.call("sandboxes.create", { name: "lab", image: "system" });
  const first = await shell.locator.locator(".xterm").elementHandle();
  const whole = await sizeOf(admin, shell);
  const right = await browser.split("right");
  await right.run('echo "$HOLDFAST_PANE in $HOLDFAST_TAB"; stty size');
  const { cols, rows } = await sizeOf(admin, right);
  await right.shows(`${await right.id()} in ${await browser.tabs.getAttribute("data-tab")}\n${rows} ${cols}`);
  expect([rows, Math.round(whole.cols / cols)]).toEqual([whole.rows, 2]);

  await button(right.locator, "Pane actions").click();
  await page.getByRole("menuitem", { name: "Open something below" }).click();
  await page.getByRole("combobox").fill("new terminal lab");
  await page.getByRole("option").waitFor();
  const boxed = await browser.opening(() => page.keyboard.press("Enter"));
  expect(await boxed.terminal()).toMatch(/^box:/);
  await boxed.run("echo in-$((6 * 7))");

  const divider = page.getByRole("separator", { name: "Resize panes" }).first();
  await divider.hover({ position: { x: 4, y: 100 } });
  await page.mouse.down();
  await page.mouse.move(600, 300);
  await page.mouse.up();
  await divider.press("ArrowLeft");
  await expect.poll(async () => (await admin.call("layout.get")).tabs[0].root.parts[0].share).toBeCloseTo(0.305, 2);
  await expect.poll(async () => (await sizeOf(admin, shell)).cols).toBeLessThan(whole.cols / 3);
  expect(await first.evaluate((element) => element.isConnected)).toBe(true);

  const state = async () => ({
    layout: await admin.call("layout.get"),
    pids: (await listed(admin)).map(({ pid }) => pid),
    areas: await panes.evaluateAll((all) => all.map(({ dataset, style }) => [dataset.terminal, style.cssText])),
  });
  const before = await state();
  await page.reload();
  await boxed.shows("in-42");
  expect(await state()).toEqual(before);

  await gateway.kill();
  await boxed.locator.getByText("typing is not sent").waitFor();
  expect([await boxed.status(), await boxed.text()]).toEqual(["unknown", expect.stringContaining("in-42")]);
  await shell.type("lost");
  await gateway.start();
  await Promise.all([shell.ready(), boxed.ready()]);
  await shell.run("echo back-$((6 * 7))");
  await shell.shows("back-42");
  expect(await shell.text()).not.toContain("lost");
  expect(await state()).toEqual(before);
});

/** Found and measured in one step, since each repaint replaces a row's elements. */
async function placeOf(pane, text) {
  const measure = (element, text) =>
    [...element.querySelectorAll(".xterm-rows span")]
      .find((span) => span.textContent.includes(text))
      ?.getBoundingClientRect()
      .toJSON();
  return (await pane.locator.evaluate(measure, text)) ?? pane.shows(text).then(() => placeOf(pane, text));
}

browserTest("vim", "htop")("a reload shows vim and htop as they were, with the mouse, and types nothing", async () => {
  const { browser, page, shell, context } = await openShell();
  await context.clock.install();
  const folder = writeFiles(tempFolder(), { "notes.txt": "one\ntwo\nthree 漢字 🙂 wide\nfour\n" });
  const top = await browser.split("down");
  await top.run("htop");
  await top.shows("F10");
  await shell.run(`vim -u NONE -N -n --cmd "set mouse=a ttymouse=sgr enc=utf-8" ${folder}/notes.txt`);
  await shell.shows("three 漢字 🙂 wide");
  const before = await shell.text();

  const tap = await tapSocket(page);
  await page.reload();
  await top.shows("F10");
  await expect.poll(shell.text).toBe(before);
  expect(tap.typed).toBe("");
  const word = await placeOf(shell, "four");
  await page.mouse.click(word.x + 3, word.y + 5);
  await shell.type("rF:wq\n");
  await expect.poll(() => fs.readFileSync(join(folder, "notes.txt"), "utf8")).toContain("wide\nFour");
  const quit = await placeOf(top, "Quit");
  await page.mouse.click(quit.x + 8, quit.y + 5);
  await top.shows(/^\$ htop\n\$$/);

  // The gateway lets no query through. If one did come, the page would still not answer it.
  tap.mutedLink = tap.links;
  await page.getByRole("tree").focus();
  await top.focus();
  tap.typed = "";
  tap.show("\x1b[c\x1b[>c\x1b[6n\x1b]11;?\x07\x1bP$qm\x1b\\\x1b[?2004$p\x1b[?1004h\x1b[38;2;0;80;160masked\x1b[m");
  const asked = page.locator(".xterm-rows").getByText("asked");
  expect(await asked.evaluate((span) => getComputedStyle(span).color)).toBe("rgb(0, 80, 160)");
  expect(tap.typed).toBe("");
  tap.show("\x1b[?1006l\x1b[?9h, by mouse");
  await top.shows("by mouse");
  await page.mouse.click(WIDE.width - 60, quit.y);
  // biome-ignore lint/suspicious/noControlCharactersInRegex: it is the oldest encoding, whose column is one raw byte
  await expect.poll(() => tap.typed).toMatch(/^\x1b\[M [\x80-\xff].$/);

  // That link has been silent since.
  await context.clock.runFor(15_000);
  await expect.poll(() => tap.links).toBeGreaterThan(1);
  await top.shows(/^\$ htop\n\$(?!.*asked)/);
});

browserTest()("two browsers share a pane and a layout, and the one in use has its size", async () => {
  const { admin, browser, page, shell } = await openShell();
  const large = await sizeOf(admin, shell);
  const other = await openBrowser(admin, { viewport: { width: 900, height: 500 } });
  const same = await other.pane().ready();
  await same.run("echo from-$((1 + 1))");
  await shell.shows("from-2");
  const small = await sizeOf(admin, shell);
  expect(small.cols).toBeLessThan(large.cols);
  expect(await shell.locator.locator(".xterm-rows > div").count()).toBe(small.rows);
  await shell.locator.getByText("Sized for another window").waitFor();
  await shell.run("stty size");
  await same.shows(`${large.rows} ${large.cols}`);

  // Its edit is held back until the other's is stored.
  let release = null;
  await other.page.route(/layout$/, async (route) => {
    if (route.request().method() === "PUT" && !release) await new Promise((resolve) => (release = resolve));
    await route.continue();
  });
  await other.tabs.dblclick();
  await other.page.getByLabel("The tab's name").fill("ours");
  await other.page.keyboard.press("Enter");
  await expect.poll(() => release).not.toBeNull();
  const added = await browser.split("right");
  release();
  await page.getByRole("tab", { name: "ours" }).waitFor();
  await other.pane(1).ready();
  await added.run("stty size");
  await other.pane(1).shows(`\n${large.rows} `);
  expect((await sizeOf(admin, shell)).rows).toBe(large.rows);

  const rightId = await added.id();
  await browser.newTerminal("local");
  await expect.poll(() => other.tabs.count()).toBe(2);
  expect(await other.page.getByRole("tab", { selected: true }).textContent()).toContain("ours");

  await browser.row("Shell").first().hover();
  await page.mouse.down();
  await page.mouse.move(700, 400);
  await page.locator(".drop-zone:visible").hover({ position: { x: 20, y: 300 } });
  await page.mouse.move(300, 380, { steps: 2 });
  await page.mouse.up();
  await expect.poll(async () => (await admin.call("layout.get")).tabs[0].root).toEqual({ pane: rightId });
  expect([await browser.panes.count(), await browser.pane(0).terminal()]).toEqual([2, await shell.terminal()]);
});

browserTest()("search, links, copy, paste, a flood, and a tab that costs nothing while hidden", async () => {
  const { gateway, browser, page, shell, context } = await openShell({
    permissions: ["clipboard-read", "clipboard-write"],
  });
  await shell.run("clear; seq 300 | sed s/^/line-/");
  await shell.shows("line-300");
  await browser.shortcut("F");
  await page.keyboard.type("LINE-17");
  await page.getByText("11 of 11").waitFor();
  await page.keyboard.press("Enter");
  await page.getByText("10 of 11").waitFor();
  await shell.shows("line-178");
  await page.keyboard.press("Escape");
  await browser.shortcut("C");
  await expect.poll(() => page.evaluate(() => navigator.clipboard.readText())).toBe("line-17");
  await page.keyboard.type("echo got-");
  await browser.shortcut("V");
  await page.keyboard.press("Enter");
  await shell.shows("\ngot-line-17");

  await pasteInto(shell, "echo one-$((1))\x1b[201~\necho two-$((2))\n");
  await shell.shows("echo one-$((1))[201~\necho two-$((2))");
  await page.keyboard.press("Control+C");
  await shell.run("stty -icanon -echo; echo go-$((1)); head -c 200000 | tr -d x | wc -c; stty sane");
  await shell.shows("go-1");
  expect(await shell.text()).not.toMatch(/one-1|two-2/);
  await pasteInto(shell, "xy".repeat(100_000));
  await shell.shows("100000");

  const [good, plain] = ["a", "b"].map((name) => `${gateway.url}/healthz?${name}`);
  const link = (address, text) => `\\e]8;;${address}\\a${text}\\e]8;;\\a\\n`;
  await shell.run(`clear; printf '${link("javascript:alert(1)", "bad")}${link(good, "good")}${plain}\\n'`);
  await shell.shows(/^bad\ngood\n/);
  for (const [index, address] of [null, good, plain].entries()) {
    const { x, y } = await shell.locator.locator(".xterm-rows > div").nth(index).boundingBox();
    await page.mouse.move(x + 10, y + 6);
    if (address) await expect.poll(() => shell.locator.locator(".screen").getAttribute("title")).toBe(address);
    const [opened] = await Promise.all([address && context.waitForEvent("page"), page.mouse.click(x + 10, y + 6)]);
    await opened?.waitForURL(address);
    expect(await opened?.evaluate(() => window.opener)).toBeFalsy();
    await opened?.close();
  }
  expect(context.pages()).toHaveLength(1);

  const tap = await tapSocket(page);
  await page.reload();
  await (await shell.ready()).run("yes");
  await expect.poll(() => tap.said.filter(({ type }) => type === "drawn").length).toBeGreaterThan(30);
  await browser.opening(() => browser.shortcut("Enter"));
  expect(tap.said).toContainEqual({ type: "unwatch", channel: 1 });
  expect(await page.locator(".xterm").count()).toBe(1);
  await browser.shortcut("[");
  await shell.shows("y\ny\n");
  await page.keyboard.press("Control+C");
  await shell.shows(/\$$/);
});

browserTest()("a pane that is not looked at calls for attention, and no work ends without asking", async () => {
  const { admin, browser, page, shell, tabs } = await openShell();
  await page.addInitScript(() => {
    window.notified = [];
    window.Notification = class extends EventTarget {
      static permission = "granted";
      constructor(_title, { body }) {
        super();
        window.notified.push(body);
      }
      close() {}
    };
  });
  await page.reload();
  const hostile = "<img src=x onerror=alert(1)>";
  const script = `read a; printf '\\033]9;4;3\\a'; read a; printf '\\033]9;%s\\a' "$0"; read a; exit 3`;
  const made = await admin.call("terminals.create", {
    host: "local",
    name: hostile,
    command: ["sh", "-c", script, hostile],
  });
  const step = () => admin.call("terminals.send", { terminal: made.id, text: "", enter: true });
  await step();
  await browser.row(hostile).getByRole("img", { name: "working" }).waitFor();
  await step();
  await browser.row(hostile).getByRole("img", { name: "needs attention" }).waitFor();
  await expect.poll(() => page.title()).toBe("(1) Holdfast");
  expect(await page.evaluate(() => window.notified)).toEqual([hostile]);
  await button(page.getByRole("region", { name: "Notifications" }), "Show").click();
  const agent = browser.pane(made.id);
  await tabs.last().getByRole("img", { name: "waiting" }).waitFor();
  expect([await agent.id(), await tabs.last().getAttribute("data-tab")]).toEqual([made.pane, made.tab]);
  expect([await page.title(), await page.locator("img").count()]).toEqual(["Holdfast", 0]);
  expect(await tabs.last().textContent()).toContain(hostile);

  await browser.shortcut("X");
  await button(page, "Keep running").click();
  await expect.poll(() => tabs.count()).toBe(1);
  await browser.row(hostile).click();
  await expect.poll(agent.status).toBe("live");
  await agent.type("\n");
  await agent.locator.getByText("Exited with code 3").waitFor();
  await page.keyboard.press("Tab");
  await page.locator("button:focus", { hasText: "New shell" }).press("Enter");
  await browser.pane().shows(/^\$$/);
  await browser.row(hostile).waitFor({ state: "detached" });
  await browser.shortcut("X");
  await expect.poll(() => listed(admin)).toHaveLength(1);

  await shell.run("echo quiet-$((1)); sleep 999");
  await shell.shows("quiet-1");
  await browser.shortcut("X");
  await button(page, "Cancel").click();
  expect(await listed(admin)).toMatchObject([{ status: "live" }]);
  await browser.shortcut("X");
  await button(page, "End").click();
  await page.getByText("Nothing is open").waitFor();
  await expect.poll(() => listed(admin)).toEqual([]);
});

browserTest()("the keyboard alone gets everywhere, and a narrow screen has a drawer and a row of keys", async () => {
  const { admin, browser, page, shell, panes, tabs } = await openShell();
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const focusedName = () => page.evaluate(() => document.activeElement.ariaLabel);
  // What is typed at once is kept for the shell that is starting.
  await browser.shortcut("D");
  await page.keyboard.type("echo early-$((1))\n");
  await browser.pane(1).shows("early-1");
  await browser.shortcut("ArrowLeft");
  await browser.shortcut("Z");
  await page.keyboard.type("cat -v\n");
  expect(await panes.count()).toBe(1);
  await browser.shortcut("Z");
  await press("Control+K", "Control+B", "Control+F", "Enter");
  await shell.shows("^K^B^F\n^K^B^F");

  await browser.shortcut("L");
  await press("Home", "ArrowDown");
  expect(await focusedName()).toBe("local");
  await press("ArrowLeft");
  expect(await browser.row("local").getAttribute("aria-expanded")).toBe("false");
  await press("ArrowRight", ".");
  await browser.opening(() => press("Enter"));
  await browser.shortcut(",");
  await expect.poll(async () => "pane" in (await admin.call("layout.get")).tabs[0].root).toBe(true);
  await tabs.first().press("ArrowRight");
  await press("F2");
  await page.keyboard.type("both\n");
  await page.getByRole("tab", { name: "both", selected: true }).waitFor();
  await browser.shortcut("K");
  await page.keyboard.type("dark theme\n");
  expect(await shell.locator.evaluate((pane) => getComputedStyle(pane).backgroundColor)).toBe("rgb(20, 23, 28)");
  await browser.shortcut("/");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).waitFor();
  await press("Escape");
  await expect.poll(focusedName).toBe("Terminal input");

  await page.setViewportSize(NARROW);
  for (const key of ["Esc", "Up", "Ctrl"]) await button(page.getByRole("toolbar"), key).click();
  await page.keyboard.type("e\n");
  await shell.shows("^[^[[A^E");
  expect([await panes.count(), await page.getByRole("tree").count()]).toEqual([1, 0]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(NARROW.width);
  await page.getByRole("navigation", { name: "Panes" }).getByRole("button").last().click();
  await browser.pane().shows("early-1");
  await button(page, "Show the sidebar").click();
  await browser.row("Shell").last().click();
  await page.getByRole("tree").waitFor({ state: "hidden" });
  expect(await tabs.first().getAttribute("aria-selected")).toBe("true");
});
