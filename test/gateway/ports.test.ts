// A workspace's ports, through a real gateway. ingress.test.ts has what the ingress does to each request.
import { once } from "node:events";
import { request } from "node:http";
import { expect } from "vitest";
import { WebSocket } from "ws";
import { testWith } from "../support/machine.ts";
import { textOf } from "../support/streams.ts";
import { START_APP } from "./app.ts";
import { callerOf, output, refusal, sharedGateway } from "./rig.ts";

const test = testWith("python3");
const openOrg = sharedGateway();
const workspace = "workspace";

async function openApp(settings?) {
  const org = await openOrg(settings);
  const ada = await org.join("ada");
  await ada.call("workspaces.create");
  await ada.call("commands.start", { sandbox: workspace, command: START_APP });
  const visit = async (url, headers = {}) => {
    const { host, pathname, search } = new URL(url);
    const asking = request({
      port: org.gateway.port,
      host: "127.0.0.1",
      path: pathname + search,
      headers: { host, ...headers },
    });
    const [response] = await once(asking.end(), "response");
    return { status: response.statusCode, headers: response.headers, text: await textOf(response) };
  };
  return { org, ada, visit };
}

const bearer = ({ token }) => ({ authorization: `Bearer ${token}` });

test("a preview is for members, on an origin of its own, and none of their credentials reach the box", async () => {
  const { org, ada, visit } = await openApp();
  const added = await ada.call("ports.publish", { workspace, port: 3000 });
  const { preview_url: url } = added;
  expect(added).toMatchObject({ added_by: "ada", added_at: expect.stringMatching(/^\d{4}-/), public_url: null });
  expect(new URL(url).hostname).toMatch(/^3000-\w+\.localhost$/);
  await expect.poll(async () => (await visit(url, bearer(ada))).status).toBe(200);
  const strangers = [{}, bearer(await org.join("vi", "viewer")), bearer(await (await openOrg()).join("bob", "owner"))];
  for (const headers of strangers) expect((await visit(url, headers)).status).toBe(401);
  expect((await visit(`${url}/api/v1/whoami`, bearer(ada))).text).not.toMatch(/token_id|hf_/);

  const { url: link } = await ada.call("ports.open", { workspace, port: 3000 });
  const cookie = (await visit(link)).headers["set-cookie"][0].split(";")[0];
  expect(JSON.parse((await visit(url, { cookie: `${cookie}; app=1` })).text).cookie).toBe("app=1");
  expect((await visit(link)).status).toBe(401);
  expect((await visit(`${org.gateway.url}/api/v1/whoami`, { cookie })).status).toBe(401);

  const headers = { host: new URL(url).host, origin: url, cookie };
  const socket = new WebSocket(`ws://127.0.0.1:${org.gateway.port}/`, { headers });
  expect(String(await once(socket, "message"))).toMatch("reload");
  await Promise.all([once(socket, "close"), org.admin.call("members.remove", { member: "ada" })]);
  expect((await visit(url, { cookie })).status).toBe(401);
  await org.admin.call("workspaces.stop", { workspace });
  const stopped = { status: 503, text: expect.stringContaining("holdfast workspace start workspace") };
  await expect.poll(() => visit(url, bearer(org.admin))).toMatchObject(stopped);
  await org.admin.call("ports.withdraw", { workspace, port: 3000 });
  expect((await visit(url, bearer(org.admin))).status).toBe(404);
});

test("a public hostname is one that the org was granted, or auto, and leads to one port", async () => {
  const { org, ada, visit } = await openApp({ hostnames: ["*.apps.test"] });
  const publish = (port, hostname) => ada.call("ports.publish", { workspace, port, hostname });
  await refusal("permission_denied", publish(3000, "other.test"));
  const auto = await publish(3000, "auto");
  expect(auto.hostname).toMatch(/\.127-0-0-1\.sslip\.io$|\.127\.0\.0\.1\.sslip\.io$/);
  await expect.poll(async () => (await visit(auto.public_url)).status).toBe(200);
  const { public_url } = await publish(3000, "Demo.apps.test");
  await refusal("already_exists", publish(3001, "demo.apps.test"));
  expect([(await visit(public_url)).status, (await visit(auto.public_url)).status]).toEqual([200, 404]);
  await org.admin.call("orgs.update", { hostnames: [] });
  expect((await visit(public_url)).status).toBe(404);

  const own = await callerOf(org.gateway.url, await output(ada, workspace, "cat /run/holdfast/token"));
  const publishItself = (hostname?) => own.call("ports.publish", { workspace, port: 3000, hostname });
  await publishItself("auto");
  await org.admin.call("orgs.update", { ceiling: { version: 1 } });
  await refusal("permission_denied", publishItself("auto"));
  await publishItself();
  await publish(3000, "auto");
});

test("a workspace publishes at most 20 ports, and keeps them over a rebuild", async () => {
  const { admin } = await openOrg();
  await admin.call("workspaces.create");
  for (let port = 1; port <= 20; port++) await admin.call("ports.publish", { workspace, port });
  await refusal("limit_exceeded", admin.call("ports.publish", { workspace, port: 21 }));
  await admin.call("ports.publish", { workspace, port: 20 });
  expect((await admin.call("workspaces.rebuild", { workspace })).ports).toHaveLength(20);
});
