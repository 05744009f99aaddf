// What each release has stored, opened through public calls alone. Every later release must pass this unchanged, so if
// it fails, mend the product. `make.js` adds a release's folder.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { Runtime } from "../../src/index.ts";
import { startGateway } from "../gateway/rig.ts";
import { run } from "../headless/support/agent.ts";
import { tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { CLI, openCli, start } from "../support/programs.ts";

const RELEASES = fs.readdirSync(import.meta.dirname).filter((name) => /^\d/.test(name));

const read = async (box, path) => String(await box.files.read(path));
const namesIn = ({ items }) => items.map(({ name }) => name).sort();

/** Root gets the owners that root's boxes have, and anyone else owns it all, as a box with one id does. */
function unpack(release, name, home) {
  execFileSync("tar", ["--numeric-owner", "-xpzf", join(import.meta.dirname, release, name), "-C", home]);
  return home;
}

/** All that the database and the backup have alike. Resolves to the sandbox. */
async function openGateway(release, home) {
  const { admin, url } = await startGateway({ home, flags: ["--audit-retention", "36500d"] });
  expect(namesIn(await admin.call("orgs.list"))).toEqual(["default", "second"]);
  expect(await admin.call("orgs.get")).toMatchObject({ settings: { max_workspaces: 3 } });
  expect(namesIn(await admin.call("members.list"))).toEqual(["ada", "admin"]);
  expect(namesIn(await admin.call("secrets.list"))).toEqual(["KEY"]);
  expect((await admin.call("hosts.list")).items).toContainEqual(
    expect.objectContaining({ name: "far", destination: "dev@127.0.0.1:1" }),
  );
  expect(await admin.call("layout.get")).toMatchObject({ revision: 1, tabs: [{ title: "Mine", root: { pane: "p" } }] });
  expect((await admin.call("audit.list", { limit: 500 })).items).toContainEqual(
    expect.objectContaining({ actor: "admin", action: "secrets.set", target: "KEY", outcome: "done" }),
  );

  const login = join(unpack(release, "home.tar.gz", tempFolder()), "keys/login.json");
  fs.writeFileSync(login, fs.readFileSync(login, "utf8").replace("http://127.0.0.1:7420", url));
  expect(await openCli(join(login, "../..")).json("whoami --json")).toMatchObject({ name: "ada", role: "member" });

  const runtime = await admin.connect();
  await admin.call("workspaces.start", { workspace: "dev" });
  const workspace = await runtime.get("dev");
  expect([await read(workspace, "/home/dev/note"), await read(workspace, "/run/holdfast/secrets/KEY")]).toEqual([
    "in a home\n",
    "made-up-secret",
  ]);
  expect(await read(workspace, "/run/holdfast/token")).toMatch(/^hf_/);
  expect(await runtime.list({ labels: { team: "red" } })).toMatchObject([{ name: "box", status: "stopped" }]);
  return restarted(runtime);
}

async function restarted(runtime) {
  const box = await runtime.get("box");
  await box.start();
  expect(await box.info()).toMatchObject({ status: "running", generation: 2, image: "tiny:1" });
  expect([await read(box, "/etc/motd"), await read(box, "/data/note")]).toEqual(["in an image\n", "in a volume\n"]);
  return box;
}

test("there are some", () => expect(RELEASES).toContain("0.1.0"));

describe.each(RELEASES)("what %s stored", (release) => {
  test("a home", async () => {
    const [home, warnings] = [unpack(release, "home.tar.gz", tempHome()), []];
    await using runtime = await Runtime.open({ home, onWarning: (warning) => warnings.push(warning) });
    expect((await runtime.list()).map(({ name }) => name)).toEqual(["job", "box"]);
    expect(await runtime.images.list()).toMatchObject([{ name: "tiny:1" }]);
    expect(await runtime.volumes.list()).toMatchObject([{ name: "data", usedBy: ["box"] }]);
    expect(await read(await restarted(runtime), "/written")).toBe("in its overlay\n");

    const job = await runtime.get("job");
    expect(await job.info()).toMatchObject({
      status: "stopped",
      reason: "exited",
      exitCode: 3,
      labels: { team: "red" },
      network: {
        revision: 1,
        policy: { network_policies: { api: { endpoints: [{ host: "api.example", port: 443 }] } } },
        secrets: [{ name: "API_KEY" }],
      },
    });
    const { stdout, stderr } = await job.logs();
    expect(await Promise.all([text(stdout), text(stderr)])).toEqual(["out\n", "err\n"]);
    const events = [];
    for await (const event of job.events()) events.push(event);
    expect(events).toContainEqual(expect.objectContaining({ host: "denied.example", port: 80 }));
    // A change opens its secrets, to seal them again.
    await job.allow(["other.example"]);
    expect((await job.info()).network).toMatchObject({ revision: 2, secrets: [{ name: "API_KEY" }] });
    expect(warnings).toEqual([]);

    const [id] = fs.readdirSync(join(home, "headless/sessions"));
    const { requests } = await run(["Heron."], { home, resume: id });
    expect(requests[0].text).toMatch(/Remember the word heron.*Noted\./);

    // Trust goes by the path, so the project is put at that one, where only this command sees it.
    const project = writeFiles(tempFolder(), { "project/holdfast.yaml": "version: 1\nallow: [api.example]\n" });
    const script = 'mount --bind "$1" /srv; cd /srv/project; "$2" trust --check';
    const env = { HOLDFAST_HOME: home };
    const trust = await start(["unshare", "-rm", "sh", "-ec", script, "sh", project, CLI], { env }).done;
    expect(trust).toMatchObject({ status: 0, stderr: expect.stringMatching("It is trusted") });
  });

  test("a gateway", async () => {
    const box = await openGateway(release, unpack(release, "gateway.tar.gz", tempFolder()));
    expect(await read(box, "/written")).toBe("in its overlay\n");
  });

  test("a backup", async () => {
    const cli = openCli(tempFolder());
    expect(await cli("restore", [join(import.meta.dirname, release, "backup")])).toMatchObject({ status: 0 });
    await openGateway(release, cli.home);
  });
});
