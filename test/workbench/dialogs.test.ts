// Hosts, repositories and worktrees, managed from the page in real Chromium.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { SSH, startHost } from "../hosts/rig.ts";
import { makeKey } from "../hosts/sshd.js";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { browserTest, sharedChromium } from "./browser.ts";
import { button, listed, sharedShellGateway } from "./rig.ts";

const openOrg = sharedShellGateway();
const openBrowser = sharedChromium();

browserTest("git")(
  "a repository is cloned, and a worktree is made with its command and removed with care",
  async () => {
    const { admin } = await openOrg();
    const [origin, folder] = [writeFiles(tempFolder(), { "a.txt": "a" }), join(tempFolder(), "app")];
    execFileSync("sh", ["-ec", "git init -qb main; git add .; git -c user.name=a -c user.email=a@a commit -qm a"], {
      cwd: origin,
    });
    const browser = await openBrowser(admin);
    const { page, row } = browser;
    await browser.choose("local", "Add a repository…");
    await page.getByLabel("Folder").fill(folder);
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").getByRole("alert").waitFor();
    await page.getByLabel("Clone from").fill(origin);
    await button(page, "Clone").click();
    await row("main").waitFor();

    const branch = "<b>fix</b>";
    await browser.choose("app", "New worktree…");
    await page.getByLabel("Branch").fill(branch);
    await page.getByLabel("And run").fill("touch draft.txt; git branch --show-current");
    const agent = await browser.opening(() => page.keyboard.press("Enter"));
    await agent.shows(`\n${branch}\n`);
    await row(branch).getByTitle("1 file changed").waitFor();
    await page.keyboard.type("echo mine-$((1))\n");
    await agent.shows("mine-1");
    await browser.split();
    const [{ worktree }, second] = await listed(admin);
    expect(second.worktree).toBe(worktree);

    await browser.choose(branch, "Remove worktree…");
    await button(page, "Remove").click();
    await page.getByRole("alert").getByText("draft.txt").waitFor();
    await button(page, "Remove anyway").click();
    expect(fs.existsSync(worktree)).toBe(true);
    await page.getByRole("checkbox").check();
    await button(page, "Remove anyway").click();
    await row(branch).waitFor({ state: "detached" });
    expect(fs.existsSync(worktree)).toBe(false);

    fs.rmSync(folder, { recursive: true });
    await browser.choose("app", "Refresh");
    await page.getByRole("treeitem").getByText("Try again").waitFor();
    expect(await row("main").count()).toBe(1);
  },
);

browserTest(...SSH)(
  "a new host's key is shown for a decision, a lost link is said, and a changed key is refused",
  async () => {
    const [{ admin }, server] = await Promise.all([openOrg({ open_ranges: ["127.0.0.1/32"] }), startHost()]);
    const browser = await openBrowser(admin);
    const { page, row } = browser;
    await button(page.getByRole("main"), "Add a host…").click();
    await page.getByLabel("Destination").fill(`dev@${server.address}:${server.port}`);
    await page.getByLabel("Name").fill("far");
    fs.writeFileSync(server.at("authorized_keys"), await page.getByText(/^ssh-ed25519 /).textContent());
    await button(page, "Add host").click();
    const fingerprint = execFileSync("ssh-keygen", ["-lf", server.at("host_key.pub")], { encoding: "utf8" }).split(
      " ",
    )[1];
    await page.getByRole("dialog").getByText(fingerprint, { exact: true }).waitFor();
    await button(page, "Trust and connect").click();
    await row("far").getByRole("img", { name: "connected", exact: true }).waitFor();
    await page.getByLabel("Grace period").fill("15m");
    await button(page, "Save").click();
    await expect.poll(async () => (await admin.call("hosts.get", { host: "far" })).grace_ms).toBe(900_000);
    await button(page, "Done").click();
    const shell = await browser.newTerminal("far");
    await shell.run("echo here-$((1))");
    await shell.shows("here-1");

    makeKey(server.at("host_key"));
    server.killConnections();
    await shell.locator.getByText("Disconnected from far").waitFor();
    expect([await shell.status(), await shell.text()]).toEqual(["unknown", expect.stringContaining("here-1")]);
    await row("far").getByRole("img", { name: "refused" }).waitFor();
    await page.getByText("Check its key…").click();
    for (const step of ["Forget the old key…", "Forget it", "Trust and connect", "Done"])
      await button(page, step).click();
    await (await shell.ready()).run("echo here-$((2))");
    await shell.shows(/here-1.*here-2/s);

    await browser.choose("far", "Remove host…");
    await button(page, "Remove").click();
    await page.getByLabel("End its terminals").check();
    await button(page, "Remove anyway").click();
    await row("far").waitFor({ state: "detached" });
    await expect.poll(() => server.shells()).toEqual([]);
  },
);
