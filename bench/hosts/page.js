// The page in Chromium: a key among 50 panes against a key in one, and what `yes` costs.
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { setTimeout } from "node:timers/promises";
import { median, milliseconds, percentile, timed } from "../measure.js";
import { mebibytes, residentBytes, withHost } from "./world.js";

const [COLUMNS, ROWS] = [10, 5];
const KEYS = 100;
const BUSY = 'while echo "line $((n += 1))"; do sleep 1; done';
const [SETTLE_MS, FLOOD_MS] = [20_000, 40_000];

function descendantsOf(pid) {
  const children = fs
    .readdirSync(`/proc/${pid}/task`)
    .flatMap((task) => fs.readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").split(" ").filter(Boolean));
  return children.flatMap((child) => [child, ...descendantsOf(child)]);
}

function splitOf(split, nodes) {
  return { split, parts: nodes.map((node) => ({ share: 1, node })) };
}

/** From each key's event to the change of the pane's rows, by the page's own clock. */
async function timeKeys(page, pane) {
  await pane.locator(".xterm-helper-textarea").focus();
  const times = [];
  for (let count = 0; count < KEYS; count++) {
    const key = "abcdefghij"[count % 10];
    await pane.evaluate((element, key) => {
      const rows = element.querySelector(".xterm-rows");
      globalThis.echo = new Promise((resolve) => {
        const onKey = ({ timeStamp }) =>
          new MutationObserver((_, observer) => {
            if (!rows.textContent.includes(`>${key}`)) return;
            observer.disconnect();
            resolve(performance.now() - timeStamp);
          }).observe(rows, { childList: true, subtree: true, characterData: true });
        addEventListener("keydown", onKey, { once: true, capture: true });
      });
    }, key);
    await page.keyboard.press(key);
    times.push(await page.evaluate(() => globalThis.echo));
    await setTimeout(30 + (count % 17));
  }
  return { median: median(times), tail: percentile(times, 90) };
}

export function measurePage(folder) {
  return withHost(folder, async ({ server, gateway, headers, call, addHost }) => {
    await addHost("one");
    const start = (pane, script) => call("POST", "/terminals", { host: "one", pane, command: ["bash", "-c", script] });
    const arrange = async (...roots) => {
      const tabs = roots.map((root, index) => ({ id: `tab-${index}`, root }));
      await call("PUT", "/layout", { revision: (await call("GET", "/layout")).revision, tabs });
    };
    const { chromium } = createRequire(import.meta.url)("../../test/programs/node_modules/playwright-core");
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
    const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args });
    try {
      const page = await browser.newPage({ viewport: { width: 2560, height: 1440 } });
      const paneAt = async (id, text) => {
        await page.locator(`[data-pane="${id}"] .xterm-rows`, { hasText: text }).waitFor();
        return page.locator(`[data-pane="${id}"]`);
      };
      await start("keys", "printf '>'; while read -rsn1 key; do printf '\\r>%s' $key; done");
      await arrange({ pane: "keys" });
      const { link } = await (await fetch(`${gateway.url}/api/v1/sign-in-links`, { method: "POST", headers })).json();
      await page.goto(link);
      const alone = await timeKeys(page, await paneAt("keys", ">"));

      await start("flood", "PS1='ready> ' exec sh");
      await arrange(splitOf("row", [{ pane: "keys" }, { pane: "flood" }]));
      const flood = await paneAt("flood", "ready>");
      await flood.locator(".xterm-helper-textarea").focus();
      await page.keyboard.type("yes\n");
      const isRenderer = (pid) => fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("--type=renderer");
      const watched = {
        gateway: [gateway.pid],
        relay: server.relays(),
        page: descendantsOf(process.pid).filter(isRenderer),
      };
      const sizes = () => Object.values(watched).map((pids) => pids.reduce((sum, pid) => sum + residentBytes(pid), 0));
      await setTimeout(SETTLE_MS);
      const early = sizes();
      await setTimeout(FLOOD_MS);
      const late = sizes();
      const beside = await timeKeys(page, await paneAt("keys", ">"));
      await flood.locator(".xterm-helper-textarea").focus();
      const prompted = () => page.waitForFunction((element) => element.textContent.includes("ready>"), rows);
      const rows = await flood.locator(".xterm-rows").elementHandle();
      const interruptMs = await timed(() => Promise.all([prompted(), page.keyboard.press("Control+c")]));

      const panes = ["keys", ...Array.from({ length: COLUMNS * ROWS - 1 }, (_, index) => `busy-${index}`)];
      for (const pane of panes.slice(1)) await start(pane, BUSY);
      const columns = Array.from({ length: COLUMNS }, (_, index) => panes.slice(index * ROWS, (index + 1) * ROWS));
      await arrange(
        splitOf(
          "row",
          columns.map((ids) =>
            splitOf(
              "column",
              ids.map((pane) => ({ pane })),
            ),
          ),
        ),
      );
      await paneAt(panes.at(-1), "line");
      // As when someone comes back to the window, which gives the terminals the sizes of their panes.
      await page.evaluate(() => dispatchEvent(new Event("focus")));
      await paneAt(panes.at(-1), "line 20");
      const among = await timeKeys(page, await paneAt("keys", ">"));

      const told = ({ median, tail }) => `${milliseconds(median)} (${milliseconds(tail)} at the 90th percentile)`;
      const growth = Object.keys(watched).map(
        (name, index) => `${name} ${mebibytes(early[index])} to ${mebibytes(late[index])}`,
      );
      return [
        `A key in the page: alone ${told(alone)}; beside \`yes\` ${told(beside)}; among ${panes.length} panes in sight ${told(among)}, ratio ${(among.median / alone.median).toFixed(2)}.`,
        `MiB after 20 and 60 s of \`yes\`: ${growth.join(", ")}. From Ctrl-C to the prompt in the page: ${milliseconds(interruptMs)}.`,
        `The gateway with ${panes.length + 1} terminals: ${mebibytes(residentBytes(gateway.pid))} MiB.`,
      ];
    } finally {
      await browser.close();
    }
  });
}
