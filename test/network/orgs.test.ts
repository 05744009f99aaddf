// An org's ceiling, fence and gateway, round a real box and on the way to registries.
import { once } from "node:events";
import * as http from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { fencedAccess } from "../../src/box/images/access/fenced.ts";
import { emptyCharter } from "../../src/egress/charter.ts";
import { Supervisor } from "../../src/egress/supervisor.ts";
import { Transport } from "../../src/image/registry/transport.ts";
import { GATEWAY_HOST, plainEndpoint } from "../../src/policy/model.ts";
import { tempFolder } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import * as world from "./support/world.ts";

const { HOST, PUBLIC_ADDRESS, SERVERS_AUTHORITY, tcpServer, webServer } = world;
const CLOSED = { open: [], own: [] };
const listing = (hosts, more = {}) => [
  { key: "k", endpoints: hosts.map((host) => ({ ...plainEndpoint(host, null), ...more })), programs: ["/**"] },
];

/** `change` amends the charter, with no word to the keeper. */
async function supervised(given) {
  const box = await world.openBox({});
  let charter = { ...emptyCharter(0), hostAddresses: ["127.0.0.1"], authority: SERVERS_AUTHORITY, ...given };
  const dial = async () => connect(join(box.home, "boxes", box.id, "socket")).on("error", () => {});
  const events = [];
  const load = vi.fn(async () => (charter.isLost ? Promise.reject(new Error("Lost.")) : charter));
  const supervisor = new Supervisor({ dial, load, record: (event) => events.push(event) }, await dial());
  onTestFinished(() => supervisor.close().then(() => supervisor.reload()));
  // Until the keeper has taken this one, a connection would have it call for the runtime's own.
  await expect.poll(() => load).toHaveBeenCalled();
  const change = (more) => {
    charter = { ...charter, ...more };
    return supervisor.reload();
  };
  return { box, events, change };
}

test("a reload closes what the ceiling or the fence no longer allows, and nothing else", async () => {
  const hosts = [HOST, "private.test", "public.test"];
  const [{ box, events, change }, { port }] = [await supervised({ entries: listing(hosts) }), await tcpServer()];
  const talks = await Promise.all(hosts.map((host) => box.converse(host, port)));
  const [toHost, toPrivate, toPublic] = talks;
  await change({ ceiling: listing(hosts), fence: { open: ["10.0.0.0/8", `127.0.0.1:${port}`], own: [] } });
  expect(await Promise.all(talks.map((say) => say("a")))).toEqual(["a", "a", "a"]);

  await change({ fence: CLOSED });
  expect([await toHost("b"), await toPrivate("b"), await toPublic("b")]).toEqual(["ECONNRESET", "ECONNRESET", "b"]);
  expect([await box.connect("private.test", port), events.at(-1).reason]).toEqual(["EACCES", "ssrf_denied"]);

  await change({ ceiling: listing(hosts, { protocol: "rest", enforce: true, access: "read-only" }) });
  expect(await toPublic("c")).toBe("ECONNRESET");
  const url = `http://public.test:${(await webServer()).port}/`;
  expect(await box.sh(`curl -sS ${url}; curl -sSXPUT ${url}`)).toMatch(/^hello.*"policy":"ceiling:k"/);

  await change({ isLost: true });
  expect([await box.connect("public.test", port), events.at(-1).reason]).toEqual(["EACCES", "policy_unavailable"]);
});

test("a secret's new value ends the connections that hold the old one", async () => {
  const secret = {
    names: ["KEY"],
    placeholder: "holdfast-secret-1",
    places: [{ host: HOST, ports: null, path: null }],
  };
  const { box, change } = await supervised({ entries: listing([HOST]), secrets: [{ ...secret, value: "old" }] });
  const { port, requests } = await webServer();
  const say = await box.converse(HOST, port);
  await change({ secrets: [{ ...secret, value: "new" }] });
  expect(await say("GET / HTTP/1.1")).toBe("ECONNRESET");
  await box.curl(`http://${HOST}:${port}/holdfast-secret-1`);
  expect(requests).toMatchObject([{ url: "/new" }]);
});

test("the gateway's name leads to its socket whatever else is said, and is never looked up", async () => {
  const path = join(tempFolder(), "api");
  const server = http.createServer((request, response) => response.end(request.url));
  server.on("upgrade", (_, socket) => socket.end("HTTP/1.1 101 Go\r\n\r\nswitched"));
  await once(server.listen(path), "listening");
  onTestFinished(() => void server.close());
  const { box, events, change } = await supervised({ ceiling: [], fence: CLOSED, gateway: async () => connect(path) });
  const talk = `import socket
link = socket.create_connection(("${GATEWAY_HOST}", 80))
for more in b"", b"", b"Connection: Upgrade\\r\\nUpgrade: websocket\\r\\n":
    link.sendall(b"GET /a HTTP/1.1\\r\\nHost: x\\r\\n" + more + b"\\r\\n")
    print(link.recv(999).split()[-1].decode())`;
  expect(await box.python(talk)).toBe("/a\n/a\nswitched");
  expect(events).toMatchObject([{ verdict: "allow", rule: "gateway" }]);
  await change({ gateway: undefined, ceiling: null, entries: listing([null]) });
  expect(await box.connect(GATEWAY_HOST, 80)).toBe("EACCES");
  expect(world.namesLookedUp()).not.toContain(GATEWAY_HOST);
});

async function fetchBehind(fence, url, env = {}) {
  const transport = new Transport(fencedAccess(async () => fence, env));
  onTestFinished(() => transport.close());
  return String(await (await transport.send({ method: "GET", url: new URL(url) })).remark());
}

async function expectRefusal(fetching) {
  const refusal = { code: "permission_denied", message: expect.stringContaining("open_ranges") };
  expect(await failureOf(fetching)).toMatchObject(refusal);
}

test("a member's registry, and where that redirects, must pass the fence", async () => {
  const env = { NODE_EXTRA_CA_CERTS: world.trustServers() };
  const inner = await webServer({ name: "private.test" });
  const handler = (_, response) => response.writeHead(307, { Location: `https://private.test:${inner.port}/` }).end();
  const outer = await webServer({ name: "public.test", handler });
  const url = `https://public.test:${outer.port}/`;
  expect(await fetchBehind({ open: ["10.1.0.5"], own: [] }, url, env)).toBe("hello");
  await expectRefusal(fetchBehind(CLOSED, url, env));
  await expectRefusal(fetchBehind({ open: ["10.1.0.5"], own: [PUBLIC_ADDRESS] }, url, env));
  await expectRefusal(fetchBehind(CLOSED, `https://mixed.test:${outer.port}/`, env));
  expect([outer.sockets.length, inner.sockets.length]).toEqual([2, 1]);
});

test("plain HTTP goes only to a registry that the operator opened", async () => {
  const { port, requests } = await webServer();
  expect(await fetchBehind({ open: [PUBLIC_ADDRESS], own: [] }, `http://public.test:${port}/`)).toBe("hello");
  for (const start of ["http://public.test", "https://public.test", "http://localhost"]) {
    await expectRefusal(fetchBehind(CLOSED, `${start}:${port}/`));
  }
  expect(requests).toHaveLength(1);
});

test("a proxy is asked for the address that was checked, or for a name that has none here", async () => {
  const [proxy, asked] = [await webServer(), []];
  proxy.server.on("connect", ({ url }, socket) => asked.push(url) && socket.end("HTTP/1.1 502 No\r\n\r\n"));
  const env = { HTTPS_PROXY: `http://127.0.0.1:${proxy.port}` };
  for (const host of ["public.test", "unknown.test"]) await failureOf(fetchBehind(CLOSED, `https://${host}/`, env));
  for (const host of ["private.test", "10.1.0.5", "a.localhost"]) {
    await expectRefusal(fetchBehind(CLOSED, `https://${host}/`, env));
  }
  expect(asked).toEqual([`${PUBLIC_ADDRESS}:443`, "unknown.test:443"]);
});
