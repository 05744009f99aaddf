// Real Chromium on the workbench. A test fails for any error of the page's own, and for any breach of its CSP.
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { endingsOfFile } from "../gateway/rig.ts";
import { ROOT, testWith } from "../support/machine.ts";

const PLAYWRIGHT = join(ROOT, "test/programs/node_modules/playwright-core");
const PATIENCE_MS = 60_000;
const POLLING = { interval: 30 };
// Chromium logs each refusal and each lost link, which the page deals with.
const FROM_THE_NETWORK = /^Failed to load resource|^WebSocket (connection to|is already)/;

export const WIDE = { width: 1280, height: 800 };
export const NARROW = { width: 390, height: 780 };

/** Takes the other programs that a test needs. */
export function browserTest(...programs) {
  return testWith("chromium-headless-shell", PLAYWRIGHT, ...programs);
}

/** It can reach nothing but loopback. The headless build takes half the processor time of the whole one. */
function launchChromium() {
  return createRequire(import.meta.url)(PLAYWRIGHT).chromium.launch({
    executablePath: "/usr/bin/chromium-headless-shell",
    args: [
      "--disable-gpu",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost",
    ],
  });
}

function paneAt(page, locator) {
  const pane = {
    locator,
    id: () => locator.getAttribute("data-pane"),
    terminal: () => locator.getAttribute("data-terminal"),
    /** "starting", "failed", "live", "exited" or "unknown". */
    status: () => locator.getAttribute("data-status"),
    /** The rows that are drawn, less the blanks at their ends. */
    text: () =>
      locator.evaluate((element) =>
        [...element.querySelectorAll(".xterm-rows > div")]
          .map((row) => row.textContent.replaceAll("\u00a0", " ").trimEnd())
          .join("\n")
          .trimEnd(),
      ),
    /** Waits until they have that text, or match that pattern. */
    shows: (wanted) => expect.poll(pane.text, POLLING).toMatch(wanted),
    /** Waits until it is live, and something is drawn. */
    async ready() {
      await expect.poll(pane.status, POLLING).toBe("live");
      await pane.shows(/\S/);
      return pane;
    },
    focus: () => locator.locator(".xterm-helper-textarea").focus(),
    async type(text) {
      await pane.focus();
      await page.keyboard.type(text);
    },
    /** As one input, which is far quicker than key by key, and then Enter. */
    async run(command) {
      await pane.focus();
      // xterm.js ignores such input while it thinks a key is down, as after a shortcut that took the focus from it.
      await page.keyboard.press("Shift");
      await page.keyboard.insertText(command);
      await page.keyboard.press("Enter");
    },
  };
  return pane;
}

/** A browser of its own, with no session yet. `options` are those of Playwright's `newContext`. */
async function newBrowser(chromium, options = {}) {
  const context = await chromium.newContext({ viewport: WIDE, reducedMotion: "reduce", ...options });
  const faults = [];
  context.setDefaultTimeout(PATIENCE_MS);
  context.on("weberror", (failure) => faults.push(failure.error().stack));
  context.on("console", (message) => {
    if (message.type() === "error" && !FROM_THE_NETWORK.test(message.text())) faults.push(message.text());
  });
  await context.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) =>
      console.error(`CSP: ${event.violatedDirective} at ${event.sourceFile}:${event.lineNumber}`),
    ),
  );
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  const page = await context.newPage();
  const shown = page.locator("[data-pane]:visible");
  const browser = {
    page,
    context,
    faults,
    /** The panes that are in sight. */
    panes: shown,
    tabs: page.getByRole("tab"),
    /** By its place among those in sight, or by its terminal's id. */
    pane: (which = 0) =>
      paneAt(page, typeof which === "number" ? shown.nth(which) : page.locator(`[data-terminal="${which}"]:visible`)),
    /** Of the sidebar. */
    row: (name) => page.getByRole("treeitem", { name, exact: true }),
    /** Chooses from a sidebar row's menu. An open menu does not change, and a place that is not yet up offers less. */
    async choose(row, item) {
      const wanted = page.getByRole("menuitem", { name: item, exact: true });
      const isOffered = async () => {
        await browser.row(row).click({ button: "right" });
        await page.getByRole("menu").waitFor();
        if (await wanted.isVisible()) return true;
        await page.keyboard.press("Escape");
      };
      await expect.poll(isOffered, POLLING).toBe(true);
      await wanted.click();
    },
    /** Presses Ctrl+Shift and that key. */
    shortcut: (key) => page.keyboard.press(`Control+Shift+${key}`),
    /** Does what opens a new terminal, and gives its pane once that is ready. */
    async opening(act) {
      const ids = () => page.locator("[data-pane]").evaluateAll((all) => all.map(({ dataset }) => dataset.pane));
      const before = await ids();
      await act();
      const added = async () => (await ids()).find((id) => !before.includes(id));
      await expect.poll(added, POLLING).toBeDefined();
      return paneAt(page, page.locator(`[data-pane="${await added()}"]`)).ready();
    },
    /** In a new tab, by the sidebar's row for a place or a worktree. */
    newTerminal: (row) => browser.opening(() => browser.choose(row, "New terminal")),
    split: (direction = "right") => browser.opening(() => browser.shortcut(direction === "right" ? "D" : "S")),
    /** By a one-time link, as that caller of the gateway's rig, in the org that they act in. */
    async signIn(caller) {
      await page.addInitScript((org) => {
        if (origin.startsWith("http")) sessionStorage["holdfast.org"] ??= JSON.stringify(org);
      }, caller.org);
      await page.goto((await caller.call("sessions.createLink")).link);
      await page.getByRole("main").locator(".top-bar").waitFor();
      return browser;
    },
  };
  return browser;
}

/** One Chromium for a whole file. Gives what opens a browser in it, signed in as that caller if there is one. */
export function sharedChromium() {
  const atEnd = endingsOfFile();
  let launching = null;
  atEnd(async () => (await launching)?.close());
  return async (caller?, options = {}) => {
    launching ??= launchChromium();
    const browser = await newBrowser(await launching, options);
    return caller ? browser.signIn(caller) : browser;
  };
}
