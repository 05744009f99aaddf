// E2B's options for the network, on real connections to servers in the tests' own.
import * as fs from "node:fs";
import { join } from "node:path";
import { ALL_TRAFFIC, Sandbox } from "e2b";
import { expect } from "vitest";
import { output } from "../gateway/rig.ts";
import * as world from "../network/support/world.ts";
import { tempFolder, testWith } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import { printed, sharedOrgs } from "./rig.ts";

const { CONNECT, PUBLIC_ADDRESS, SERVERS_AUTHORITY, policyFor, tcpServer, webServer } = world;
const test = testWith("curl", "python3");
const [OTHER_ADDRESS, PRIVATE_ADDRESS, RANGE] = [world.GITHUB_ADDRESS, "10.1.0.5", "192.31.196.0/24"];
// The tests' public servers are on the gateway's own machine.
const WITH_SERVERS = { open_ranges: [RANGE] };
const openOrg = sharedOrgs((atEnd) => {
  const authority = join(tempFolder("", atEnd), "servers.pem");
  fs.writeFileSync(authority, SERVERS_AUTHORITY.certificate);
  return { env: { NODE_EXTRA_CA_CERTS: authority } };
});

/** Those of the hosts that it can connect to. */
async function reached(sandbox, port, ...hosts) {
  const each = `import sys\nfor host in sys.argv[1:]:\n    sys.argv[1:] = host, ${port}\n    exec(${JSON.stringify(CONNECT)})`;
  const lines = (
    await printed(sandbox, `/usr/bin/python3 -Sc "$EACH" ${hosts.join(" ")}`, { envs: { EACH: each } })
  ).split("\n");
  expect(lines.filter((line) => line !== "connected" && line !== "EACCES")).toEqual([]);
  return hosts.filter((_, at) => lines[at] === "connected");
}

test("what is allowed beats what is denied, on any port, and an update replaces it all", async () => {
  const [, { port }] = [await openOrg(WITH_SERVERS), await tcpServer()];
  const [name, deep, other] = ["public.test", "a.b.public.test", "github.test"];
  const all = [name, deep, other, PUBLIC_ADDRESS, OTHER_ADDRESS];
  const sandbox = await Sandbox.create({ allowInternetAccess: false });
  expect(await reached(sandbox, port, ...all)).toEqual([]);
  const cases = [
    [{}, all],
    [{ denyOut: [PUBLIC_ADDRESS] }, [other, OTHER_ADDRESS]],
    [{ denyOut: [RANGE], allowOut: [PUBLIC_ADDRESS] }, [name, deep, PUBLIC_ADDRESS]],
    [{ denyOut: [ALL_TRAFFIC], allowOut: [PUBLIC_ADDRESS] }, [PUBLIC_ADDRESS]],
    [{ denyOut: [ALL_TRAFFIC], allowOut: [`${OTHER_ADDRESS}/32`, name] }, [name, OTHER_ADDRESS]],
    [{ allowOut: ["*.public.test"] }, [deep]],
    [{ allowOut: [OTHER_ADDRESS] }, all],
    [{ denyOut: [ALL_TRAFFIC], allowOut: [ALL_TRAFFIC] }, all],
    [{ allowInternetAccess: false }, []],
  ];
  for (const [network, expected] of cases) {
    await sandbox.updateNetwork(network);
    expect(await reached(sandbox, port, ...all), JSON.stringify(network)).toEqual(expected);
    const {
      allowInternetAccess,
      network: { allowOut, denyOut },
    } = await sandbox.getInfo();
    expect({ allowInternetAccess, allowOut, denyOut }).toEqual(network);
  }
  await sandbox.updateNetwork({ denyOut: [ALL_TRAFFIC], allowOut: [RANGE] });
  expect(await reached(sandbox, port, "unasked.public.test")).toEqual([]);
  expect(world.namesLookedUp()).not.toContain("unasked.public.test");

  const wrong = [
    { denyOut: [name] },
    { allowOut: ["a b"] },
    { allowOut: ["10.0.0.0/99"] },
    { allowOut: ["0.0.0.0/1"] },
    { allowOut: ["*.com"] },
  ];
  for (const network of wrong) {
    for (const work of [() => sandbox.updateNetwork(network), () => Sandbox.create({ network })])
      expect((await failureOf(work())).message).toMatch(/^400: /);
  }
  expect(await reached(sandbox, port, name)).toEqual([]);
});

test("the org's fence and ceiling hold over them, and its usual policy adds nothing", async () => {
  const { port } = await tcpServer();
  const { admin } = await openOrg({ ...WITH_SERVERS, policy: policyFor({ host: "public.test", port }) });
  const hosts = ["public.test", "github.test", PRIVATE_ADDRESS];
  const [open, closed] = [
    await Sandbox.create({ network: { allowOut: [PRIVATE_ADDRESS] } }),
    await Sandbox.create({ allowInternetAccess: false }),
  ];
  expect([await reached(open, port, ...hosts), await reached(closed, port, ...hosts)]).toEqual([hosts.slice(0, 2), []]);
  await admin.call("orgs.update", { open_ranges: [RANGE, PRIVATE_ADDRESS] });
  expect(await reached(open, port, ...hosts)).toEqual(hosts);
  await admin.call("orgs.update", { ceiling: policyFor({ host: "github.test", port }) });
  expect(await reached(open, port, ...hosts)).toEqual(["github.test"]);

  // A policy of Holdfast's own replaces the lists, and the other way round.
  await admin.call("orgs.update", { ceiling: null });
  await admin.call("sandboxes.setPolicy", {
    sandbox: open.sandboxId,
    policy: policyFor({ host: "public.test", port }),
  });
  expect(await reached(open, port, ...hosts)).toEqual(["public.test"]);
  await open.updateNetwork({ allowOut: ["github.test"] });
  expect(await reached(open, port, ...hosts)).toEqual(["github.test"]);
});

test("a rule's headers are added on the way to its host alone, and the sandbox never holds them", async () => {
  await openOrg(WITH_SERVERS);
  const [api, other] = [await webServer({ name: "api.public.test" }), await webServer({ name: "other.public.test" })];
  const rulesWith = (headers) => ({ "api.public.test": [{ transform: { headers } }] });
  const sandbox = await Sandbox.create({
    network: { rules: rulesWith({ Authorization: "Bearer first", "X-Mode": "hello" }) },
  });
  const curl = (on, name, { port }) =>
    printed(on, `curl -sS -H 'authorization: own' https://${name}.public.test:${port}/ 2>&1 || true`);
  const lastOf = ({ requests }) => [requests.at(-1).headers.authorization, requests.at(-1).headers["x-mode"]];
  expect([await curl(sandbox, "api", api), await curl(sandbox, "other", other)]).toEqual(["hello", "hello"]);
  expect([lastOf(api), lastOf(other)]).toEqual([
    ["Bearer first", "hello"],
    ["own", undefined],
  ]);
  expect(await printed(sandbox, "env")).not.toMatch(/first|holdfast-header/);
  const [fork] = await sandbox.fork();

  const { rules } = (await sandbox.getInfo()).network;
  expect(rules).toEqual(rulesWith({ Authorization: "[hidden]", "X-Mode": "[hidden]" }));
  for (const wrong of [rules, rulesWith({ Host: "a.test" }), rulesWith({ "A B": "c" }), rulesWith({ A: "b\r\nC: d" })])
    expect((await failureOf(sandbox.updateNetwork({ rules: wrong }))).message).toMatch(/^400: /);
  await sandbox.updateNetwork({
    rules: rulesWith({ Authorization: "second" }),
    allowOut: ({ rules }) => [...rules.keys()],
  });
  expect([await curl(sandbox, "api", api), lastOf(api)]).toEqual(["hello", ["second", undefined]]);
  expect([await curl(fork, "api", api), lastOf(api)]).toEqual(["hello", ["Bearer first", "hello"]]);
  // A rule allows nothing itself.
  await sandbox.updateNetwork({ rules: rulesWith({ A: "b" }), denyOut: [ALL_TRAFFIC] });
  expect(await curl(sandbox, "api", api)).toContain("connect");
  await sandbox.updateNetwork({});
  expect([await curl(sandbox, "api", api), lastOf(api)]).toEqual(["hello", ["own", undefined]]);
});

test("an agent in a workspace has a key of its own, and sandboxes' ports are not its way out", async () => {
  const { ada } = await openOrg();
  await ada.call("workspaces.create");
  const script = `. /etc/profile.d/holdfast.sh
    field() { sed 's/.*"'$1'":"\\([^"]*\\)".*/\\1/'; }
    key=$(curl -sSf -X POST -H "Authorization: Bearer $HOLDFAST_TOKEN" "$HOLDFAST_URL/api/v1/orgs/$HOLDFAST_ORG/e2b-key" | field key)
    curl -sSf -X POST -H "X-API-KEY: $key" "$HOLDFAST_URL/v2/sandboxes" > made
    at() { curl -s -H "E2b-Sandbox-Id: $(field sandboxID < made)" -H "X-Access-Token: $(field envdAccessToken < made)" "$@"; }
    at "$HOLDFAST_URL/files?path=/etc/hostname"
    at -H "E2b-Sandbox-Port: 8000" "$HOLDFAST_URL/"`;
  expect(await output(ada, "workspace", script)).toMatch(/^holdfast\n.*no such route/);
});
