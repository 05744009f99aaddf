// What a gateway's boxes reach: its own API from a workspace, what the org's ceiling allows, and nothing of its machine.
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { START_APP } from "../gateway/app.ts";
import { output, sharedGateway } from "../gateway/rig.ts";
import { aptRepository, debianImage } from "../images/debian.ts";
import { hasManyIds } from "../images/support.ts";
import { DEBIAN, ROOT, tempFolder, testWith } from "../support/machine.ts";
import { writeLayout } from "../support/registry.ts";
import { FULL, HOST, PUBLIC_ADDRESS, policyFor, READ_ONLY, SERVERS_AUTHORITY, webServer } from "./support/world.ts";

const test = testWith("curl");
// The tests' public servers are on the gateway's own machine.
const WITH_SERVERS = { open_ranges: [PUBLIC_ADDRESS] };
const PLAYWRIGHT = join(ROOT, "test/programs/node_modules/playwright-core");
const workspace = "workspace";
const openOrg = sharedGateway((atEnd) => {
  const authority = join(tempFolder("", atEnd), "servers.pem");
  fs.writeFileSync(authority, SERVERS_AUTHORITY.certificate);
  return { env: { NODE_EXTRA_CA_CERTS: authority } };
});

/** The status of the answer, or 000 if there was none. */
function statusIn(caller, box, url, flags = "") {
  return output(caller, box, `curl -so /dev/null -w '%{http_code}' ${flags} "${url}" || true`);
}

test("an agent in a workspace makes sandboxes of its own, and reaches nothing else of the gateway", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  await ada.call("workspaces.create");
  const script = `. /etc/profile.d/holdfast.sh
    post() { curl -sSf -H "Authorization: Bearer $HOLDFAST_TOKEN" -d "$2" "$HOLDFAST_URL/api/v1/orgs/$HOLDFAST_ORG/$1"; }
    post sandboxes '{"name": "child", "allow_internet": true}' > /dev/null
    post sandboxes/child/run '{"command": ["echo", "from the child"]}'`;
  expect(JSON.parse(await output(ada, workspace, script)).stdout).toBe("from the child\n");
  expect((await org.admin.call("sandboxes.get", { sandbox: "child" })).terms.creator).toBe("workspace:workspace");

  const [route, direct] = ["http://gateway.holdfast.internal", `http://${HOST}:${org.gateway.port}`];
  const statuses = (box, urls) => Promise.all(urls.map((url) => statusIn(org.admin, box, url)));
  expect(await statuses(workspace, [`${route}/api/v1/whoami`, `${route}/metrics`, direct])).toEqual([
    "401",
    "404",
    "000",
  ]);
  expect(await statuses("child", [`${route}/api/v1/whoami`])).toEqual(["000"]);
  await org.gateway.restart();
  await expect.poll(() => statuses(workspace, [`${route}/api/v1/whoami`])).toEqual(["401"]);
});

test("a workspace's way to the API leads to no other org, whose member could be sent what the ceiling keeps in", async () => {
  const [org, other] = [await openOrg({ ceiling: { version: 1 } }), await openOrg()];
  const [ada, eve] = [await org.join("ada"), await other.join("eve")];
  await ada.call("workspaces.create");
  const [{ key }, { link }] = [
    await eve.call("tokens.e2bKey"),
    await other.admin.call("invites.create", { name: "bit" }),
  ];
  const statusOf = (path, flags) => statusIn(ada, workspace, `http://gateway.holdfast.internal${path}`, flags);
  const whoami = ({ token }) => statusOf("/api/v1/whoami", `-H "Authorization: Bearer ${token}"`);
  expect([await whoami(ada), await whoami(org.gateway.admin)]).toEqual(["200", "200"]);
  expect([
    await whoami(eve),
    await statusOf("/v2/sandboxes", `-H "X-API-KEY: ${key}"`),
    await statusOf("/api/v1/invites/accept", `-d '{"code": "${new URL(link).hash.slice(1)}"}'`),
  ]).toEqual(["403", "403", "403"]);

  // The org's id comes first on each connection, and no byte after it is lost or out of its place.
  const script = `. /etc/profile.d/holdfast.sh; seq 400000 > sent
    curl -sSf -H "Authorization: Bearer $HOLDFAST_TOKEN" -H Expect: -T sent \\
      "$HOLDFAST_URL/api/v1/orgs/$HOLDFAST_ORG/sandboxes/workspace/files/content?path=/tmp/taken"
    cmp sent /tmp/taken`;
  await output(ada, workspace, script);
});

test("a workspace keeps the hosts that it is allowed, until it gets a new policy", async () => {
  const [{ admin }, { port }] = [await openOrg(WITH_SERVERS), await webServer()];
  const [place, { cli }] = [`a.public.test:${port}`, admin];
  await admin.call("workspaces.create", { setup_script: `curl -s ${place}` });
  expect((await cli("workspace setup workspace --log")).stderr).toMatch(`holdfast allow workspace ${place}`);
  await cli("allow workspace", place);
  await admin.call("workspaces.update", { workspace, memory: null, env: { A: "b" } });
  await admin.call("workspaces.rebuild", { workspace });
  expect(await statusIn(admin, workspace, place)).toBe("200");
  await admin.call("sandboxes.setPolicy", { sandbox: workspace, policy: { version: 1 } });
  expect([await statusIn(admin, workspace, place), (await admin.call("workspaces.get", { workspace })).allow]).toEqual([
    "000",
    [],
  ]);
});

test("a ceiling holds for what is running, from the moment that it is set", async () => {
  const [org, { port }] = [await openOrg(WITH_SERVERS), await webServer()];
  const ada = await org.join("ada");
  await ada.call("sandboxes.create", { name: "box", allow_internet: true });
  await ada.call("workspaces.create", { policy: policyFor({ host: "*.public.test", port }) });
  const reach = async (box) =>
    [
      await statusIn(ada, box, `http://a.public.test:${port}`),
      await statusIn(ada, box, `http://a.public.test:${port}`, "-d x"),
      await statusIn(ada, box, `http://b.public.test:${port}`),
    ].join(" ");
  for (const [ceiling, wanted] of [
    [null, "200 200 200"],
    [policyFor({ host: "a.public.test", port, ...READ_ONLY }), "200 403 000"],
    [policyFor({ host: "*.public.test", port, ...FULL }), "200 200 200"],
  ]) {
    await org.admin.call("orgs.update", { ceiling });
    expect([await reach("box"), await reach(workspace)]).toEqual([wanted, wanted]);
  }
});

test("the gateway's own machine is reached only where the operator has opened it", async () => {
  const [org, { port }] = [await openOrg(), await webServer()];
  const ada = await org.join("ada", "owner");
  await ada.call("sandboxes.create", { name: "box", allow: [`${HOST}:${port}`] });
  for (const [open_ranges, wanted] of [
    [[], "000"],
    [[`127.0.0.1:${port}`, `[::1]:${port}`], "200"],
    [["127.0.0.1:1"], "000"],
  ]) {
    await org.admin.call("orgs.update", { open_ranges });
    expect(await statusIn(ada, "box", `http://${HOST}:${port}`)).toBe(wanted);
  }
});

test("a secret with hosts is a placeholder in the workspace, and its newest value at those hosts", async () => {
  const [{ admin }, { port, requests }] = [await openOrg(WITH_SERVERS), await webServer({ name: "api.public.test" })];
  const set = (value, hosts?) => admin.call("secrets.set", { secret: "KEY", value, hosts });
  await set("the first value", [`api.public.test:${port}`]);
  await admin.call("workspaces.create", { secrets: ["KEY"] });
  const send = () => statusIn(admin, workspace, `https://api.public.test:${port}`, '-H "X-Key: $KEY"');
  await send();
  await set("the second value");
  await send();
  expect(requests.map(({ headers }) => headers["x-key"])).toEqual(["the first value", "the second value"]);
  expect(await output(admin, workspace, "ls /run/holdfast/secrets; echo $KEY")).toMatch(/^holdfast-placeholder-\w+$/);
});

testWith(
  "chromium",
  "python3",
  PLAYWRIGHT,
)("a link signs a browser in to one preview, whose page gets no further", async () => {
  const { admin, gateway } = await openOrg();
  await admin.call("workspaces.create");
  await admin.call("commands.start", { sandbox: workspace, command: START_APP });
  const [own, other] = [
    await admin.call("ports.publish", { workspace, port: 3000 }),
    await admin.call("ports.publish", { workspace, port: 3001 }),
  ];
  await expect.poll(() => statusIn(admin, workspace, "http://localhost:3000")).toBe("200");
  const browser = await createRequire(import.meta.url)(PLAYWRIGHT).chromium.launch({
    executablePath: "/usr/bin/chromium",
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  expect((await page.goto(own.preview_url)).status()).toBe(401);
  const answer = await page.goto((await admin.call("ports.open", { workspace, port: 3000 })).url);
  expect([answer.status(), page.url(), (await answer.json()).cookie]).toEqual([200, `${own.preview_url}/`, undefined]);
  const seen = await page.evaluate(`Promise.all([
    document.cookie,
    new Promise((resolve) => (new WebSocket("ws://" + location.host).onmessage = ({ data }) => resolve(data))),
    fetch("${gateway.url}/api/v1/whoami", { credentials: "include" }).catch(() => "unreadable"),
  ])`);
  expect(seen).toEqual(["", "reload", "unreadable"]);
  expect((await page.goto(other.preview_url)).status()).toBe(401);
});

testWith("dpkg-deb", DEBIAN)("a setup script installs a package from a local mirror", async () => {
  const port = await aptRepository("true");
  const { admin } = await openOrg({ open_ranges: [`127.0.0.1:${port}`] });
  const { digest: image } = await admin.call("images.pull", { image: `oci:${writeLayout({ latest: debianImage() })}` });
  const setup_script = `set -e
    echo 'deb [trusted=yes] http://${HOST}:${port}/ ./' > /etc/apt/sources.list
    apt-get update; apt-get install -y tool`;
  await admin.call("workspaces.create", { image, setup_script, policy: policyFor({ host: HOST, port }) });
  const setup = () => admin.call("workspaces.setupLog", { workspace });
  await expect.poll(async () => (await setup()).state).not.toBe("running");
  expect(await setup()).toMatchObject({ state: "succeeded", log: expect.stringMatching(/Setting up tool/) });
  expect(await output(admin, workspace, "tool; id -un")).toBe("installed\ndev");
  if (hasManyIds) expect(await output(admin, workspace, "sudo id -un")).toBe("root");
});
