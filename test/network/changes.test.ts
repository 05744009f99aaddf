// Changing a policy while its box runs, and the events that tell what it decided.
import { describe, expect, test } from "vitest";
import { testWith } from "../support/machine.ts";
import { failureOf, listen, sh } from "../support/streams.ts";
import * as world from "./support/world.ts";

const { CURL, FULL, HOST, openBox, openSite, policyFile, policyFor, READ_ONLY, tcpServer, webServer } = world;

describe.each([
  ["its owner", false],
  ["the shared supervisor", true],
])("under %s", (_, detach) => {
  test("a new policy closes only what it does not allow, before the call returns", async () => {
    const [kept, cut, added] = [await tcpServer(), await tcpServer(), await tcpServer()];
    const box = await openBox({ detach, policy: policyFor({ host: HOST, ports: [kept.port, cut.port] }) });
    const [sayKept, sayCut] = [await box.converse(HOST, kept.port), await box.converse(HOST, cut.port)];
    expect([await sayKept("a"), await sayCut("b"), await box.connect(HOST, added.port)]).toEqual(["a", "b", "EACCES"]);

    const other = await (await openSite(box.home)).runtime.get(box.name);
    await other.setPolicy(policyFor({ host: HOST, ports: [kept.port, added.port] }));
    expect([await sayKept("c"), await sayCut("d")]).toEqual(["c", "ECONNRESET"]);
    expect([await box.connect(HOST, added.port), await box.connect(HOST, cut.port)]).toEqual(["connected", "EACCES"]);
  });

  testWith("curl")("a box that had no policy can be given one that inspects HTTPS", async () => {
    world.trustServers();
    const { port } = await webServer({ name: "api.public.test" });
    const url = `https://api.public.test:${port}`;
    const box = await openBox({ detach });
    expect(await box.curl(url)).toMatch(/^curl: \(7\)/);
    await box.setPolicy(policyFor({ host: "api.public.test", port, ...READ_ONLY }));
    expect(await box.output(["node", "-e", `fetch("${url}").then((r) => r.text()).then(console.log)`])).toBe("hello");
    expect(await box.curl("-dx", url)).toMatch(/policy_denied/);
  });
});

test("a spliced connection that the new policy would inspect is closed", async () => {
  const { port } = await tcpServer();
  const box = await openBox({ allow: [`${HOST}:${port}`] });
  const say = await box.converse(HOST, port);
  await box.allow("other.test");
  expect(await say("a")).toBe("a");
  await box.setPolicy(policyFor({ host: HOST, port, ...READ_ONLY }));
  expect(await say("b")).toBe("ECONNRESET");
});

test("the next request on a kept-alive connection goes by the new rules", async () => {
  const { port, sockets } = await webServer();
  const box = await openBox({ policy: policyFor({ host: HOST, port, ...FULL }) });
  const code = `import http.client, sys
link = http.client.HTTPConnection("${HOST}", ${port})
for method in sys.stdin:
    link.request(method.strip(), "/"); answer = link.getresponse(); answer.read(); print(method.strip(), answer.status)`;
  const client = await box.exec([world.PYTHON, "-uc", code], { stdin: true });
  const heard = listen(client.stdout);
  client.stdin.write("PUT\n");
  await heard.until("PUT 200");
  await box.setPolicy(policyFor({ host: HOST, port, ...READ_ONLY }));
  client.stdin.write("GET\nPUT\n");
  await heard.until("GET 200\nPUT 403");
  expect(sockets).toHaveLength(1);
});

test("a policy that is refused leaves the old one in force", async () => {
  const { port } = await tcpServer();
  const box = await openBox({ allow: [`${HOST}:${port}`] });
  const middlewares = { guard: { middleware: "x", endpoints: { include: ["a.test"] } } };
  for (const [policy, code, message] of [
    [policyFile("version: 1\nnetwork_policy: {}\n"), "invalid_argument", /:2:1: .*"network_policies"/],
    ["/no/such/policy.yaml", "not_found", /no\/such/],
    ["/dev/zero", "invalid_argument", /256 KiB/],
    [{ version: 1, network_middlewares: middlewares }, "unsupported", /network_middlewares/],
    [{ version: 1, process: { run_as_user: "sandbox" } }, "running", /changes process/],
    [{ version: 1, filesystem_policy: { read_only: ["/usr"] } }, "running", /changes filesystem_policy/],
    [policyFor({ host: "a.test", port: 1, ...FULL, credential_binding: { provider: "x" } }), "invalid_argument", /"x"/],
  ]) {
    expect(await failureOf(box.setPolicy(policy))).toMatchObject({ code, message: expect.stringMatching(message) });
  }
  expect((await failureOf(box.allow("*"))).code).toBe("invalid_argument");
  expect(await box.connect(HOST, port)).toBe("connected");
  expect((await box.info()).network).toMatchObject({ revision: 1, allow: [`${HOST}:${port}`] });
});

test("changes that overlap all count, last over a restart, and are replaced by a policy", async () => {
  const servers = await Promise.all(Array.from({ length: 6 }, () => tcpServer()));
  const box = await openBox({});
  await Promise.all(servers.map(({ port }) => box.allow(`${HOST}:${port}`)));
  const outcomes = async () => new Set(await Promise.all(servers.map(({ port }) => box.connect(HOST, port))));
  expect(await outcomes()).toEqual(new Set(["connected"]));
  await box.restart();
  expect(await outcomes()).toEqual(new Set(["connected"]));
  await box.stop();
  await box.setPolicy({ version: 1 });
  expect(await outcomes()).toEqual(new Set(["EACCES"]));
});

testWith("curl")("events say who asked for what, as they happen, until the box stops", async () => {
  const { port } = await webServer();
  const box = await openBox({ policy: policyFor({ host: HOST, port, ...READ_ONLY }) });
  const events = [];
  const following = (async () => {
    for await (const event of box.events()) events.push(event);
  })();
  await box.curl("-XDELETE", `http://${HOST}:${port}/a/../b?key=private`);
  await box.curl("-4", "http://other.test");
  await expect.poll(() => events.length).toBe(3);
  const common = { type: "network", time: expect.stringMatching(/^\d{4}-.*Z$/), program: CURL };
  expect(events).toMatchObject([
    { ...common, host: HOST, port, method: null, path: null, rule: "the_api", verdict: "allow", reason: null },
    {
      ...common,
      host: HOST,
      port,
      method: "DELETE",
      path: "/b",
      rule: "the_api",
      verdict: "deny",
      reason: "policy_denied",
    },
    { ...common, host: "other.test", port: 80, rule: null, verdict: "deny", reason: "endpoint_not_listed" },
  ]);
  expect(JSON.stringify(events)).not.toContain("private");
  await box.stop();
  await following;
  expect(await box.decisions()).toEqual(events);
});

testWith("curl")("the events of a box that is removed at its end are still there for its handle", async () => {
  const { runtime } = await openSite();
  const box = await runtime.create({ cmd: sh("curl -4 gone.test"), autoRemove: true });
  await box.start();
  await box.wait();
  const hosts = [];
  for await (const { host } of box.events()) hosts.push(host);
  expect([hosts, await runtime.list()]).toEqual([["gone.test"], []]);
});
