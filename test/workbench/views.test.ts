// What a pane shows besides a terminal, in real Chromium.
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect } from "vitest";
import { START_APP } from "../gateway/app.ts";
import { callerOf, outcomeOf, output, sharedGateway } from "../gateway/rig.ts";
import { SSH, startHost } from "../hosts/rig.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { browserTest, NARROW, sharedChromium } from "./browser.ts";

const openOrg = sharedGateway();
const openBrowser = sharedChromium();

/** A browser with a tab for each view, and the ways of using the one that is in sight. */
async function openViews(caller, views = [], options = {}) {
  const tabs = views.map((view, at) => ({ id: `t${at}`, root: { pane: `p${at}`, view } }));
  await caller.call("layout.set", { revision: 0, tabs });
  const browser = await openBrowser(caller, options);
  const { page } = browser;
  const [view, dialog] = [page.locator(".view:visible"), page.getByRole("dialog").last()];
  const button = (name, within = view) => within.getByRole("button", { name, exact: true });
  return {
    ...browser,
    view,
    dialog,
    button,
    press: (name, within = view) => button(name, within).click(),
    shows: (wanted, within = view) => expect.poll(() => within.innerText()).toMatch(wanted),
    entry: (text) => view.getByRole("listitem").filter({ hasText: text }),
    /** Fills the dialog's fields, by their labels, and presses that button of it. */
    async answer(action, fields = {}) {
      for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
      await button(action, dialog).click();
    },
  };
}

/** Each row as its numbers and its text, with "|" between two sides. */
function rowsOf(file) {
  return file
    .locator(".diff-pair, :not(.diff-pair) > .line")
    .evaluateAll((rows) =>
      rows.map((row) =>
        [...row.querySelectorAll(".line-number, .line-text")]
          .map((part) => part.dataset.number ?? part.textContent)
          .join("|"),
      ),
    );
}

browserTest("git")("a worktree's diff is read, and only what was read and chosen is committed", async () => {
  const ada = await (await openOrg()).join("ada");
  await ada.call("sandboxes.create", { name: "box" });
  const sh = (script) => output(ada, "box", `cd /tmp/app.worktrees/fix; ${script}`);
  await output(
    ada,
    "box",
    `git config --global user.name ada; git config --global user.email ada@example.test
     git init -q /tmp/app; cd /tmp/app; printf 'one\\nlimit = 10\\nthree\\n' > a.txt; git add .; git commit -qm first`,
  );
  await ada.call("repositories.create", { sandbox: "box", path: "/tmp/app" });
  await ada.call("worktrees.create", { sandbox: "box", repository: "app", branch: "fix" });
  await sh(
    `printf 'one\\nlimit = 20\\n<b>\\342\\200\\256\\nthree\\n' > a.txt; printf '\\0' > b.bin; seq 20000 > c.txt`,
  );
  const { page, view, press, shows, choose } = await openViews(ada, [], { viewport: { width: 1500, height: 800 } });
  await choose("fix", "Changes");

  const file = (name) => view.getByRole("region", { name });
  await expect
    .poll(() => rowsOf(file("a.txt")))
    .toEqual(["@@ -1,3 +1,4 @@", "1|one|1|one", "2|limit = 10|2|limit = 20", "||3|<b>‹U+202E›", "3|three|4|three"]);
  expect(await file("a.txt").locator("mark").allInnerTexts()).toEqual(["10", "20"]);
  await press("Side by side");
  expect((await rowsOf(file("a.txt"))).slice(2, 4)).toEqual(["2||limit = 10", "|2|limit = 20"]);
  await shows(/not text/, file("b.bin"));
  await view.locator(".diff-files").evaluate((files) => files.scrollTo(0, files.scrollHeight));
  await expect.poll(async () => (await rowsOf(file("c.txt"))).at(-1)).toBe("|20000|20000");
  expect(await view.locator(".line").count()).toBeLessThan(1000);

  await view.getByRole("navigation").getByLabel("Include c.txt").uncheck();
  await view.getByLabel("Commit message").fill("Raise the limit");
  await sh("echo unread >> a.txt");
  await press("Commit 2 files");
  await view.getByRole("alert").waitFor();
  expect(await sh("git log --format=%s")).toBe("first");
  await press("Show the latest");
  await shows("unread");
  await view.getByLabel("Commit message").press("Control+Enter");
  await page.getByText(/^Committed 2 files/).waitFor();
  expect(await sh("git show --format=%s --name-only; git status -s")).toBe("Raise the limit\n\na.txt\nb.bin\n?? c.txt");

  await expect.poll(() => view.getByRole("region").count()).toBe(1);
  await press("Whole branch");
  await expect.poll(() => view.getByRole("region").count()).toBe(3);
  expect(await view.getByLabel("Commit message").count()).toBe(0);
});

browserTest()("a box's changes are applied on a narrow screen, less one that conflicts", async () => {
  const { gateway, admin } = await openOrg();
  const folder = writeFiles(tempFolder(), { "a.txt": "old\n", "b.txt": "old\n" });
  const cli = openCli(gateway.home);
  await cli.with({ cwd: folder }, "run --review --name fix -- sh -c", ["echo new | tee a.txt > b.txt"]);
  writeFiles(folder, { "b.txt": "mine\n" });
  const { view, button, press, answer, shows } = await openViews(admin, [{ kind: "review", box: "fix" }], {
    viewport: NARROW,
  });
  await shows(/1 file changed in the real folder too/);
  expect(await button("Apply 2 files").isDisabled()).toBe(true);
  expect(await view.evaluate(({ scrollWidth, clientWidth }) => scrollWidth - clientWidth)).toBe(0);
  await view.getByRole("checkbox", { name: "Include b.txt" }).uncheck();
  await press("Apply 1 file");
  await answer("Apply");
  const texts = () => ["a.txt", "b.txt"].map((name) => fs.readFileSync(join(folder, name), "utf8"));
  await expect.poll(texts).toEqual(["new\n", "mine\n"]);
});

browserTest()("files are browsed by keyboard, shown by their kind, uploaded with consent, and downloaded", async () => {
  const ada = await (await openOrg()).join("ada");
  await ada.call("sandboxes.create", { name: "box" });
  const sh = (script) => output(ada, "box", `mkdir -p /tmp/w/src; cd /tmp/w; ${script}`);
  await sh(`echo '<img src=x>' > src/page.html; ln -s src link; printf '\\0\\1' > data; mkfifo pipe; seq 300000 > long
    echo '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>alert(1)</script></svg>' > mark.svg`);
  const { page, view, press, answer, shows } = await openViews(ada, [
    { kind: "files", sandbox: "box", path: "/tmp/w" },
  ]);
  const item = (name) => view.getByRole("treeitem", { name, exact: true });

  await item("src").press("ArrowRight");
  await item("page.html").waitFor();
  for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
  await expect.poll(() => rowsOf(view)).toEqual(["1|<img src=x>"]);
  for (const key of ["ArrowLeft", "ArrowLeft", "d", "Enter"]) await page.keyboard.press(key);
  await shows("This file is not text");
  expect(await item("page.html").count()).toBe(0);
  const [saved] = await Promise.all([page.waitForEvent("download"), press("Download")]);
  expect([saved.suggestedFilename(), [...fs.readFileSync(await saved.path())]]).toEqual(["data", [0, 1]]);
  for (const [name, text] of Object.entries({ pipe: "a pipe", long: "its first 1 MiB", link: "page.html" })) {
    await item(name).click();
    await shows(text);
  }
  await item("mark.svg").click();
  await expect.poll(() => view.getByAltText("mark.svg").evaluate((picture) => picture.naturalWidth)).toBe(7);

  const pick = (...names) =>
    view
      .locator("input[type=file]")
      .setInputFiles(names.map((name) => ({ name, mimeType: "text/plain", buffer: Buffer.from("up") })));
  await pick("long", "fresh");
  await answer("Skip those");
  await item("fresh").waitFor();
  expect(await sh("cat fresh; head -1 long")).toBe("up1");
  await pick("long");
  await answer("Replace");
  await expect.poll(() => sh("cat long")).toBe("up");

  const dataTransfer = await page.evaluateHandle(() => {
    const dragged = new DataTransfer();
    dragged.items.add(new File(["dropped"], "a b.txt"));
    return dragged;
  });
  await item("src").dispatchEvent("dragover", { dataTransfer });
  await shows("Upload to /tmp/w/src");
  await item("src").dispatchEvent("drop", { dataTransfer });
  await expect.poll(() => sh("cat src/*.txt || true")).toBe("dropped");
  await press("Go up a folder");
  await item("w").waitFor();
});

browserTest("curl")("a denial shows as it happens and is allowed, and the stream resumes and is closed", async () => {
  const { port } = await serve(createServer((_, response) => response.end("reached")));
  const org = await openOrg({ open_ranges: [`127.0.0.1:${port}`] });
  const ada = await org.join("ada");
  await ada.call("sandboxes.create", { name: "box" });
  const place = `host.holdfast.internal:${port}`;
  const curl = (to = place) => output(ada, "box", `curl -s4 http://${to} || echo refused`);
  const { page, tabs, view, entry, press, answer, shows } = await openViews(ada, [
    { kind: "network", sandbox: "box" },
    { kind: "tokens" },
  ]);
  await shows("No connections yet");
  expect([await curl(), await curl()]).toEqual(["refused", "refused"]);
  await shows(/\/usr\/bin\/curl.*2 times/, entry(place));
  await press("Allow this");
  await answer("Allow");
  await shows("allowed since");
  expect(await curl()).toBe("reached");
  await expect.poll(() => entry(place).count()).toBe(2);

  await org.gateway.restart();
  await org.admin.call("orgs.update", { ceiling: { version: 1 } });
  expect(await curl()).toBe("refused");
  await shows(/cannot lift this: only an admin/);
  await shows(/2 times/, entry("allowed since"));
  expect(await view.getByRole("button", { name: "Allow this" }).count()).toBe(0);

  const closing = page.waitForEvent("requestfailed", (request) => request.url().includes("/events?follow=true"));
  await tabs.last().click();
  await closing;
  await tabs.first().click();
  await curl();
  await shows(/2 times/, entry("cannot lift"));
});

browserTest("python3")(
  "a workspace is made, given a secret, previewed, set up again, rebuilt and removed",
  async () => {
    const org = await openOrg();
    await org.admin.call("secrets.set", { secret: "KEY", value: "hunter2" });
    const ada = await org.join("ada");
    const { context, view, dialog, choose, press, answer, shows } = await openViews(ada);
    await choose("Workspaces", "New workspace…");
    await answer("Create", { Name: "Not a name" });
    await dialog.getByRole("alert").waitFor();
    const script = "printf 'half\\r\\033[32mwhole\\033[0m\\n'; exit 3";
    await answer("Create", { Name: "dev", "Setup script": script, "Hosts that it may reach": "a.test, b.test:8080" });
    await shows(/exited with 3/);
    await shows(/^whole\s*$/, view.getByRole("log"));
    const { policy } = await ada.call("workspaces.get", { workspace: "dev" });
    expect(policy.network_policies.allowed_at_creation.endpoints).toEqual([
      { host: "a.test", ports: [80, 443] },
      { host: "b.test", ports: [8080] },
    ]);
    await press("Edit the script");
    await answer("Save", { "Setup script": "echo mended" });
    await press("Run again");
    await shows(/succeeded.*2 runs.*mended/s);

    await press("Choose secrets");
    await dialog.getByLabel("KEY").check();
    await answer("Save");
    await shows("/run/holdfast/secrets/KEY");
    await expect.poll(() => output(ada, "dev", "cat /run/holdfast/secrets/KEY || true")).toBe("hunter2");

    await ada.call("commands.start", { sandbox: "dev", command: START_APP });
    await expect.poll(() => output(ada, "dev", "curl -s localhost:3000 || true")).toMatch("host");
    await press("Publish a port");
    await answer("Publish", { Port: "3000" });
    const [preview] = await Promise.all([context.waitForEvent("page"), press("Open preview")]);
    await shows(/"host": "localhost:3000"/, preview.locator("body"));
    await preview.close();
    await press("Withdraw");
    await answer("Withdraw");
    await shows("Publish a dev server's port");

    await output(ada, "dev", "touch ~/kept /var/tmp/lost");
    await press("Rebuild");
    await answer("Rebuild");
    await shows(/Rebuilt.*3 runs/s);
    expect(await output(ada, "dev", "ls ~/kept /var/tmp/lost 2>/dev/null || true")).toBe("/home/dev/kept");
    await press("Stop");
    await answer("Stop");
    await press("Start");
    await shows(/^dev\s+running/);
    await press("Remove");
    await answer("Remove");
    await view.waitFor({ state: "hidden" });
    expect((await ada.call("workspaces.list")).items).toEqual([]);
  },
);

browserTest()("a sandbox counts down, is extended and shared, and offers each person what they may do", async () => {
  const org = await openOrg();
  const [ada, bob, vi] = [await org.join("ada"), await org.join("bob"), await org.join("vi", "viewer")];
  const { view, choose, press, answer, shows } = await openViews(ada);
  await choose("Sandboxes", "New sandbox…");
  await answer("Create", { Name: "box", "Expires in": "10m", "Idle after": "90m" });
  await shows(/Expires in 9m \d+s\s+soon.*Stopped after 1h 30m idle/s);
  const first = await view.getByRole("timer").innerText();
  await expect.poll(() => view.getByRole("timer").innerText()).not.toBe(first);
  await press("Extend by 8h");
  await shows(/Expires in 8h \d+m/);
  await press("Share");
  await press("Pause");
  await shows(/^box\s+paused/);
  await press("Resume");
  await shows(/^box\s+running/);

  const offersTo = async (caller) => {
    const other = await openViews(caller, [{ kind: "sandbox", sandbox: "box" }]);
    await other.shows("Expires in");
    return { ...other, offers: (await other.view.getByRole("button").allInnerTexts()).join(" ") };
  };
  const [member, viewer] = [await offersTo(bob), await offersTo(vi)];
  expect([member.offers, viewer.offers]).toEqual(["Terminal Files Network +1h +8h +1d +7d Pause Stop", "Network"]);
  await press("Remove");
  await answer("Cancel");
  await press("Remove");
  await answer("Remove");
  await viewer.shows('There is no sandbox "box"');
});

browserTest()(
  "an admin invites, promotes and removes, and makes tokens and secrets that are shown no more",
  async () => {
    const org = await openOrg();
    const [ada] = [await org.join("ada", "admin"), await org.join("olga", "owner")];
    const kinds = ["members", "tokens", "secrets"].map((kind) => ({ kind }));
    const { page, tabs, dialog, entry, press, answer, shows } = await openViews(ada, kinds);
    const takeShown = async () => {
      const text = await dialog.locator(".copyable code").innerText();
      await answer("Done");
      expect(await page.content()).not.toContain(text);
      return text;
    };
    await press("Invite");
    expect(await dialog.getByRole("option").allInnerTexts()).toEqual(["viewer", "member", "admin"]);
    await answer("Make a link", { Name: "bob" });
    const { token } = await ada.call("invites.accept", { code: (await takeShown()).split("#")[1] });
    const bob = await callerOf(org.gateway.url, token);
    await page.reload();
    await press("Change role", entry("bob"));
    await dialog.getByLabel("Role").selectOption("viewer");
    await answer("Change");
    await shows("viewer", entry("bob"));
    expect(await entry("olga").getByRole("button").count()).toBe(0);
    await press("Remove", entry("bob"));
    await answer("Remove");
    await expect.poll(() => outcomeOf(bob.call("whoami"))).toBe("unauthenticated");

    await tabs.nth(1).click();
    await press("Make a token");
    await dialog.getByLabel("Lasts").selectOption("");
    await answer("Make it", { Name: "nightly" });
    const nightly = await callerOf(org.gateway.url, await takeShown());
    expect(await nightly.call("whoami")).toMatchObject({ name: "ada", role: "member", expires_at: null });
    await press("Revoke", entry("nightly"));
    await answer("Revoke");
    await expect.poll(() => outcomeOf(nightly.call("whoami"))).toBe("unauthenticated");

    await tabs.nth(2).click();
    await press("Add a secret");
    await answer("Save", { Name: "KEY", Value: "hunter2\n", Hosts: "api.example.test" });
    await shows("good only at api.example.test");
    await press("Replace");
    await answer("Save", { Value: "hunter3" });
    await shows(/good only at api.example.test.*Version 2/s);
    await press("Remove");
    await answer("Remove");
    await shows("There are none yet");
  },
);

browserTest(...SSH)("a host's files are read, and its ports are forwarded, or for a member tunnelled to", async () => {
  const server = await startHost({ home: { "notes.txt": "on the host\n" } });
  const { admin, join } = await openOrg({ open_ranges: [`127.0.0.1:${server.port}`] });
  const ada = await join("ada");
  fs.appendFileSync(server.at("authorized_keys"), (await ada.call("hosts.publicKey")).public_key);
  const { offered_key } = await ada.call("hosts.create", { name: "far", destination: `dev@127.0.0.1:${server.port}` });
  await ada.call("hosts.trust", { host: "far", fingerprint: offered_key.fingerprint });
  // The host shares this machine's loopback.
  const { port } = await serve(createServer((_, response) => response.end("from the host")));

  const member = await openViews(ada, [{ kind: "ports", host: "far" }]);
  await member.shows(`holdfast host tunnel far ${port}`);
  expect(await member.button("Forward").count()).toBe(0);
  await member.choose("far", "Files");
  await member.view.getByRole("treeitem", { name: "notes.txt" }).click();
  await member.shows("on the host");

  const { entry, choose, press } = await openViews(admin);
  await choose("far", "Ports");
  const row = entry(new RegExp(`^${port}(?!\\d)`));
  await press("Forward", row);
  const url = await row.getByRole("link").getAttribute("href");
  expect(await (await fetch(url)).text()).toBe("from the host");
  await press("Stop forwarding", row);
  await expect.poll(async () => (await admin.call("hosts.get", { host: "far" })).forwards).toEqual([]);
});
