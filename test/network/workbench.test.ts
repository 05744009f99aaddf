// Two SSH hosts in the page, each with namespaces of its own, and what cutting the link to one does to both.
import * as fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { startGateway } from "../gateway/rig.ts";
import { addHost, hostStatus, SSH, startHost } from "../hosts/rig.ts";
import { isRoot } from "../support/machine.ts";
import { browserTest, sharedChromium } from "../workbench/browser.ts";

const SAMPLES = 20;
const CUTS = 20;
const TICKER = 'while echo "tick $((n += 1))"; do sleep 0.1; done';

const openBrowser = sharedChromium();

function ticksIn(text) {
  return [...text.matchAll(/^tick (\d+)$/gm)].map(([, number]) => Number(number));
}

/** Only on a slow machine has the first tick scrolled away, so `since` is a later one. */
function expectUnbroken(ticks, since = ticks.at(-1)) {
  expect(ticks).toContain(since);
  expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index));
}

/** A host with a repository and a worktree, and on that a tab of two panes. */
async function furnish(gateway, browser, name, subnet) {
  const { admin } = gateway;
  const server = await startHost({ subnet });
  await server.run("git init -q project; git -C project commit -q --allow-empty -m first");
  const { id } = await addHost(admin, name, server);
  await admin.call("repositories.create", { host: name, path: "project" });
  const worktree = await admin.call("worktrees.create", { host: name, repository: "project", branch: `work-${name}` });
  const ticker = await browser.newTerminal(worktree.branch);
  const prompt = await browser.split();
  await ticker.type(`${TICKER}\n`);
  await ticker.shows("tick 2");
  const tab = (await admin.call("layout.get")).tabs.at(-1);
  const terminals = [await ticker.terminal(), await prompt.terminal()];
  const read = async (terminal) => (await admin.call("terminals.read", { terminal })).text;
  return {
    name,
    id,
    server,
    worktree,
    tab,
    ticker,
    prompt,
    terminals,
    ticks: async () => ticksIn(await read(terminals[0])),
    pids: () => server.shells().map(({ pid }) => pid),
    /** All that is stored under it. */
    partition: () => ({
      host: gateway.sql("select * from hosts where id = ?", id),
      repositories: gateway.sql("select * from repositories where host_id = ?", id),
      terminals: gateway.sql("select id, stage, pid, record from terminals where host_id = ? order by position", id),
      bindings: gateway.sql(
        "select pane, terminal_id from bindings join terminals on id = terminal_id where host_id = ? order by position",
        id,
      ),
    }),
  };
}

(isRoot ? browserTest(...SSH, "git", "nsenter") : test.skip)(
  "a cut link to one host costs neither host anything",
  async () => {
    const gateway = await startGateway();
    const { admin } = gateway;
    const browser = await openBrowser(admin);
    const [a, b] = [await furnish(gateway, browser, "a", 1), await furnish(gateway, browser, "b", 2)];
    const show = (host) => browser.tabs.nth([a, b].indexOf(host)).click();

    for (const [host, other] of [
      [a, b],
      [b, a],
    ]) {
      const panes = [await host.ticker.id(), await host.prompt.id()];
      const stamps = panes.map((pane, index) => ({
        HOLDFAST_HOST: host.name,
        HOLDFAST_WORKTREE: host.worktree.path,
        HOLDFAST_TAB: host.tab.id,
        HOLDFAST_PANE: pane,
        HOLDFAST_TERMINAL: host.terminals[index],
      }));
      expect(host.server.shells().map(({ env }) => env)).toMatchObject(stamps);
      expect(host.partition().bindings).toEqual(
        panes.map((pane, index) => ({ pane, terminal_id: host.terminals[index] })),
      );
      for (const id of [host.id, host.tab.id, ...panes, ...host.terminals]) {
        expect([host, other].map((each) => JSON.stringify(each.partition()).includes(id))).toEqual([true, false]);
      }
      await show(host);
      await host.prompt.run(`touch ~/only-${host.name}`);
      await expect.poll(() => fs.existsSync(host.server.path(`only-${host.name}`))).toBe(true);
      expect(fs.existsSync(other.server.path(`only-${host.name}`))).toBe(false);
    }

    const stateOf = async (host) => ({
      pids: host.pids(),
      stored: host.partition(),
      layout: await admin.call("layout.get"),
    });
    const whole = async (host) => ({
      ...(await stateOf(host)),
      link: await admin.call("hosts.get", { host: host.name }),
    });
    const [aBefore, bBefore] = [await stateOf(a), await whole(b)];
    // A second browser has B on screen throughout.
    const witness = await openBrowser(admin);
    await witness.tabs.nth(1).click();
    const [bTicker, bPrompt] = b.terminals.map((id) => witness.pane(id));
    await show(a);

    const outages = {
      // The server is held still too, or the link would be back before the first sample.
      killed: [() => [a.server.signal("SIGSTOP"), a.server.killConnections()], () => a.server.signal("SIGCONT")],
      dropped: [a.server.dropPackets, a.server.passPackets],
    };
    for (const [how, [cut, mend]] of Object.entries(outages)) {
      cut();
      for (let sample = 0; sample < SAMPLES; sample++) {
        const [second, lastTick] = [setTimeout(1000), ticksIn(await bTicker.text()).at(-1) ?? 0];
        await bPrompt.run(`echo ${how} $((${sample} + 100))`);
        await bPrompt.shows(`${how} ${sample + 100}`);
        await expect.poll(async () => ticksIn(await bTicker.text()).at(-1)).toBeGreaterThan(lastTick);
        expect([await whole(b), await stateOf(a)]).toEqual([bBefore, aBefore]);
        await second;
      }
      expect([await a.ticker.status(), await a.prompt.status()]).toEqual(["unknown", "unknown"]);
      expect(await a.ticker.locator.innerText()).toMatch(/not connected|disconnected|lost/i);
      const lastBefore = ticksIn(await a.ticker.text()).at(-1);
      expect(lastBefore).toBeGreaterThan(0);

      mend();
      await a.prompt.ready();
      await a.prompt.run(`echo back after ${how} $$`);
      await a.prompt.shows(`back after ${how} ${aBefore.pids[1]}`);
      await expect.poll(async () => ticksIn(await a.ticker.text()).at(-1)).toBeGreaterThan(lastBefore + SAMPLES * 10);
      expectUnbroken(await a.ticks(), lastBefore);
      expectUnbroken(ticksIn(await a.ticker.text()));
      expect([await whole(b), await stateOf(a)]).toEqual([bBefore, aBefore]);
    }

    const links = () =>
      gateway.log().filter(({ event, host, status }) => event === "host" && host === "a" && status === "connected");
    for (let cuts = 0; cuts < CUTS; cuts++) {
      const before = links().length;
      a.server.killConnections();
      await expect.poll(() => links().length).toBeGreaterThan(before);
    }
    await hostStatus(admin, "a").toBe("connected");
    await a.prompt.ready();
    await a.prompt.run("echo still $$");
    await a.prompt.shows(`still ${aBefore.pids[1]}`);
    expect([await whole(b), await stateOf(a), a.server.relays().length]).toEqual([bBefore, aBefore, 1]);
    for (const host of [a, b]) expectUnbroken(await host.ticks());
  },
);
