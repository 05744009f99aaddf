// Where a placeholder becomes its secret, and where it does not.
import { expect, test } from "vitest";
import { Secrets } from "../../src/egress/secrets/secrets.ts";
import { FULL, HOST, openProxy, PLACEHOLDER, SECRET, VALUE, webServer } from "./rig.ts";

const basic = (credentials) => `Basic ${Buffer.from(credentials).toString("base64")}`;
const at = (place) => [{ ...SECRET, places: [{ host: HOST, ports: null, path: null, ...place }] }];
const BEARER = { headers: { Authorization: `Bearer ${PLACEHOLDER}` } };
const REWRITING = { endpoint: { ...FULL, request_body_credential_rewrite: true } };

async function open(options = {}) {
  const server = await webServer(null, { secure: options.secure });
  return Object.assign(await openProxy(server, { secrets: [SECRET], ...options }), { requests: server.requests });
}

function post(proxy, type, body, headers) {
  return proxy.fetch("/", { method: "POST", body, headers: { "Content-Type": type, ...headers } });
}

test("secrets know their hosts and their placeholders", () => {
  const secrets = new Secrets(at({ host: "*.example.test", ports: [443] }));
  expect([new Secrets([]).isEmpty, secrets.isEmpty]).toEqual([true, false]);
  expect([secrets.covers(HOST, 443), secrets.covers(HOST, 80), secrets.covers("a.test", 443)]).toEqual([
    true,
    false,
    false,
  ]);
  const mentions = [`/a?k=${PLACEHOLDER}`, basic(`me:${PLACEHOLDER}`), "openshell:resolve:env:API_KEY"];
  expect(mentions.filter((text) => secrets.mentionedIn(text))).toEqual(mentions);
  expect(["", "Bearer x", basic("me:x"), "openshell"].some((text) => secrets.mentionedIn(text))).toBe(false);
});

test.each([
  PLACEHOLDER,
  "openshell:resolve:env:API_KEY",
  "openshell:resolve:env:v12_API_KEY",
  "xoxb-OPENSHELL-RESOLVE-ENV-API_KEY",
])("%s is swapped in headers, Basic auth, the path and the query, and no event has the value", async (placeholder) => {
  const proxy = await open({ secure: true });
  const headers = { "X-Key": `Bearer ${placeholder}`, Authorization: basic(`me:${placeholder}`) };
  await proxy.fetch(`/bot/${placeholder}/x?a=1&key=my%20${encodeURIComponent(placeholder)}`, { headers });
  const encoded = encodeURIComponent(VALUE);
  expect(proxy.requests).toMatchObject([
    {
      url: `/bot/${encoded}/x?a=1&key=my%20${encoded}`,
      headers: { "x-key": `Bearer ${VALUE}`, authorization: basic(`me:${VALUE}`), "accept-encoding": "identity" },
    },
  ]);
  expect(proxy.events).toMatchObject([{ verdict: "allow", path: `/bot/${placeholder}/x` }]);
  expect(JSON.stringify(proxy.events)).not.toContain("sk-live");
});

test("a secret is swapped on an endpoint that has no protocol", async () => {
  const proxy = await open({ endpoint: {} });
  await proxy.fetch("/", BEARER);
  expect(proxy.requests[0].headers.authorization).toBe(`Bearer ${VALUE}`);
});

test.each([
  ["host", { host: "other.test" }],
  ["port", { ports: [8443] }],
  ["path", { path: "/v1/**" }],
])("a placeholder for another %s is refused before the server is dialled", async (_, place) => {
  const proxy = await open({ secrets: at(place) });
  const replies = await Promise.all([
    proxy.fetch("/v1/../x", BEARER),
    proxy.fetch("/x", { headers: { Authorization: basic(`${PLACEHOLDER}:`) } }),
    proxy.fetch(`/x?key=${PLACEHOLDER}`),
  ]);
  for (const reply of replies) {
    expect(reply.status).toBe(403);
    expect(reply.json()).toMatchObject({ error: "credential_endpoint_mismatch", policy: "the_api", rule: "GET /x" });
  }
  expect(proxy.dialled).toEqual([]);
  expect((await proxy.fetch("/x")).status).toBe(200);
});

test("a secret's path takes in the folder itself", async () => {
  expect((await (await open({ secrets: at({ path: "/v1/**" }) })).fetch("/v1", BEARER)).status).toBe(200);
});

test.each([
  ["an unknown name", [SECRET], { headers: { A: "openshell:resolve:env:NONE" } }, 500, "credential_unavailable"],
  ["a value with a line break", [{ ...SECRET, value: "a\r\nB: c" }], BEARER, 500, "credential_unavailable"],
  ["TRACE", [SECRET], { ...BEARER, method: "TRACE" }, 403, "credential_endpoint_mismatch"],
  ["hundreds of placeholders", [SECRET], { headers: { A: PLACEHOLDER.repeat(300) } }, 403, "limit_exceeded"],
])("a request with %s is refused", async (_, secrets, request, status, error) => {
  const proxy = await open({ secrets });
  const reply = await proxy.fetch("/", request);
  expect([reply.status, reply.json().error, proxy.dialled]).toEqual([status, error, []]);
});

test.each([
  [{ isPublic: false }, null, 200],
  [{ secure: true }, null, 200],
  [{ port: 8080 }, null, 200],
  [{}, [80], 200],
  [{}, null, 403],
  [{ port: 443 }, [443], 403],
])("on the internet, with %j and the ports %j, a secret's request gets %d", async (options, ports, status) => {
  const proxy = await open({ isPublic: true, secrets: at({ ports }), ...options });
  const headers = { ...BEARER.headers, Host: options.port ? `${HOST}:${options.port}` : HOST };
  const reply = await proxy.fetch("/", { headers });
  expect(reply.status).toBe(status);
  expect(proxy.requests).toHaveLength(status === 200 ? 1 : 0);
  expect(proxy.events).toHaveLength(1);
  if (status === 403) expect(reply.json().detail).toContain("Use https://");
});

test.each([
  ["application/json; charset=utf-8", JSON.stringify(VALUE).slice(1, -1)],
  ["application/x-www-form-urlencoded", encodeURIComponent(VALUE)],
  ["text/plain", VALUE],
  ["application/octet-stream", PLACEHOLDER],
])(
  "a placeholder in a body of %s is swapped only if the endpoint asks, and as the type needs",
  async (type, swapped) => {
    const [plain, rewriting] = [await open(), await open(REWRITING)];
    await post(plain, type, `é=${PLACEHOLDER}`);
    await post(rewriting, type, `é=${PLACEHOLDER}`);
    await post(rewriting, type, `é=${PLACEHOLDER}`, { "Transfer-Encoding": "chunked" });
    expect(plain.requests).toMatchObject([{ body: `é=${PLACEHOLDER}` }]);
    expect(rewriting.requests).toMatchObject([{ body: `é=${swapped}` }, { body: `é=${swapped}` }]);
  },
);

test.each([{}, { "Transfer-Encoding": "chunked" }])("a body too long to rewrite passes whole: %j", async (headers) => {
  const proxy = await open(REWRITING);
  const body = PLACEHOLDER + "0123456789".repeat(100_000);
  await post(proxy, "text/plain", body, headers);
  expect(proxy.requests[0].body === body).toBe(true);
});

test("a placeholder may not complete an escape, which would take in the secret's start", async () => {
  const proxy = await open();
  expect((await proxy.fetch(`/?q=%20${PLACEHOLDER}`)).status).toBe(200);
  expect((await proxy.fetch(`/?q=%2${PLACEHOLDER}`)).status).toBe(403);
  expect(proxy.requests).toHaveLength(1);
});
