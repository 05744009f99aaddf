// The gateway as any HTTP client finds it.
import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { OPERATION_NAMES } from "../../src/api/operations/all.ts";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { textOf } from "../support/streams.ts";
import { outcomeOf, sharedGateway, startGateway } from "./rig.ts";

const openOrg = sharedGateway();

function post(caller, path, body, headers = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return caller.fetch(`/orgs/${caller.org}${path}`, { method: "POST", body: text, headers });
}

test("with no configuration it has an org, a private token, health, metrics and a log of JSON", async () => {
  const { gateway } = await openOrg();
  const get = async (path) => (await fetch(gateway.url + path)).text();
  for (const name of ["admin-token", "gateway.db", "keys/gateway"])
    expect(fs.statSync(join(gateway.home, name)).mode & 0o777, name).toBe(0o600);
  const admin = await gateway.adminIn();
  expect(await admin.call("whoami")).toMatchObject({ org: "default", role: "owner", platform_admin: true });
  expect([await get("/healthz"), await get("/readyz")]).toEqual(["ok\n", "ok\n"]);
  const metrics = await get("/metrics");
  expect(metrics).toMatch(/^holdfast_requests_total\{operation="whoami",code="ok"\} \d+$/m);
  expect(metrics).toMatch(/^# TYPE holdfast_request_seconds histogram$/m);
  await admin.fetch("/orgs/%0a%1b[2J%22/members");
  await expect
    .poll(() => gateway.log().at(-1))
    .toMatchObject({ level: "info", event: "request", operation: "members.list", code: "not_found", actor: "admin" });
  expect(gateway.process.stderr.text).not.toContain(admin.token);
});

test("OpenAPI has every operation, and a real request and answer fit it", async () => {
  const { gateway, admin } = await openOrg();
  const document = await (await fetch(`${gateway.url}/api/v1/openapi.json`)).json();
  const operations = Object.values(document.paths).flatMap(Object.values);
  expect(operations.map(({ operationId }) => operationId).sort()).toEqual([...OPERATION_NAMES].sort());
  const ajv = new Ajv2020();
  const schemaOf = (part) => part?.content?.["application/json"]?.schema;
  for (const { requestBody, responses } of operations)
    for (const schema of [requestBody, ...Object.values(responses)].map(schemaOf))
      expect(ajv.validateSchema(schema ?? {}), ajv.errorsText()).toBe(true);

  const { requestBody, responses } = document.paths["/api/v1/orgs/{org}/sandboxes"].post;
  const request = { cmd: ["true"], expiry: "1h", limits: { pids: 10 }, start: false };
  const answer = await post(admin, "/sandboxes", request);
  expect(ajv.validate(schemaOf(requestBody), request), ajv.errorsText()).toBe(true);
  expect(ajv.validate(schemaOf(responses[answer.status]), await answer.json()), ajv.errorsText()).toBe(true);
});

test("bad requests get their status, and a message that names the cause", async () => {
  const { gateway, admin, name } = await openOrg();
  const cases = [
    [fetch(`${gateway.url}/api/v1/whoami`), 401, /token is needed/],
    [admin.fetch("/nothing"), 404, /openapi\.json/],
    [admin.fetch("/whoami", { method: "DELETE" }), 405, /takes GET/],
    [admin.fetch(`/orgs/${name}/sandboxes/%zz`), 400, /bad escape/],
    [admin.fetch(`/orgs/${name}/sandboxes/%00`), 400, /NUL/],
    [admin.fetch(`/orgs/${name}/sandboxes?limit=501`), 400, /limit/],
    [admin.fetch(`/orgs/${name}/sandboxes?after=';--`), 400, /after/],
    [admin.fetch(`/orgs/${name}/sandboxes/box/keeper`), 426, /WebSocket/],
    [post(admin, "/sandboxes", "{"), 400, /not JSON/],
    [post(admin, "/sandboxes", "[]"), 400, /JSON object/],
    [post(admin, "/sandboxes", { imgae: "x" }), 400, /imgae/],
    [post(admin, "/sandboxes", { cmd: "ls" }), 400, /cmd/],
    [post(admin, "/sandboxes", { env: { A: "x".repeat(8 * 2 ** 20) } }), 413, /at most 8/],
    [post(admin, "/sandboxes", { mounts: Array(50_000).fill({}) }), 413, /50000 values/],
    [post(admin, "/sandboxes", { allow: ["语".repeat(2 ** 20)] }), 400, /cannot take/],
  ];
  for (const [asking, status, message] of cases) {
    const answer = await asking;
    expect([answer.status, (await answer.json()).error.message]).toEqual([status, expect.stringMatching(message)]);
  }
  expect(await textOf(connect(gateway.port, "127.0.0.1").end("\0\0 nonsense\r\n\r\n"))).toMatch(/^HTTP\/1\.1 400/);
  expect((await post(admin, "/sandboxes", '\ufeff{"start": false}\r\n')).status).toBe(201);
});

test("a list is paged, by labels too", async () => {
  const org = await openOrg();
  const [ada, bob] = [await org.join("ada"), await org.join("bob")];
  for (const [index, name] of [..."abcdefg"].entries()) {
    const labels = { odd: String(index % 2), all: "a=b" };
    await (index < 5 ? ada : bob).call("sandboxes.create", {
      name,
      labels,
      start: false,
      shared: name > "c" && name < "g",
    });
  }
  const pages = async (input) => {
    const found = [];
    for await (const { items } of ada.client.pages("sandboxes.list", { limit: 2, ...input }))
      found.push(items.map(({ name }) => name).join(""));
    return found;
  };
  expect(await pages({})).toEqual(["ab", "cd", "ef"]);
  expect(await pages({ label: ["all=a=b", "odd=1"] })).toEqual(["bd", "f"]);
});

test("an idempotency key makes one sandbox, and runs its job once, however often it is sent", async () => {
  const org = await openOrg();
  const [ada, bob] = [await org.join("ada"), await org.join("bob")];
  const request = { cmd: ["sh", "-c", "echo ran >> /tmp/runs"] };
  const send = async (caller, body = request, path = "/sandboxes") =>
    (await post(caller, path, body, { "idempotency-key": "one" })).json();
  const [{ id }, ...others] = await Promise.all([send(ada), send(ada), send(ada)]);
  await ada.call("sandboxes.wait", { sandbox: id });
  expect([...others, await send(ada)]).toMatchObject([{ id }, { id }, { id, status: "stopped", generation: 1 }]);
  expect((await send(ada, {})).error.code).toBe("conflict");
  expect((await send(bob)).id).not.toBe(id);
  const workspace = await send(ada, {}, "/workspaces");
  expect((await send(ada, {}, "/workspaces")).id).toBe(workspace.id);
});

test("a client's starts of a job that overlap are one request, so none comes late and runs it again", async () => {
  const { admin, audit } = await openOrg();
  const runtime = await admin.connect();
  const job = await runtime.create({ cmd: ["true"] });
  const handles = await Promise.all([1, 2, 3].map(() => runtime.get(job.id)));
  await Promise.all(handles.map((handle) => handle.start()));
  expect((await audit()).filter(({ action }) => action === "sandboxes.start")).toHaveLength(1);
  await job.wait();
  await job.start();
  expect((await job.wait()).generation).toBe(2);
});

test("a file of any size goes up and down, and no browser takes it for a page", async () => {
  const { admin, name } = await openOrg();
  await admin.call("sandboxes.create", { name: "box" });
  const [path, body] = [`/orgs/${name}/sandboxes/box/files/content?path=/tmp/a.html`, "<script>".repeat(2 * 2 ** 20)];
  expect((await admin.fetch(path, { method: "PUT", body })).status).toBe(200);
  const answer = await admin.fetch(path);
  expect(Object.fromEntries(answer.headers)).toMatchObject({
    "content-type": "application/octet-stream",
    "x-content-type-options": "nosniff",
  });
  expect((await answer.text()) === body).toBe(true);
  expect((await admin.fetch(`${path}.missing`)).status).toBe(404);
});

test("past the rate limit a caller is told when to come back, others go on, and connect() waits", async () => {
  const gateway = await startGateway({ flags: ["--rate-limit", "5", "--public-url", "http://localhost:1"] });
  const [ada, bob] = [await gateway.join("ada"), await gateway.join("bob")];
  const runtime = await ada.connect();
  const answers = await Promise.all(Array.from({ length: 200 }, () => ada.fetch("/whoami")));
  const refused = answers.filter(({ status }) => status === 429);
  expect(refused.length).toBeGreaterThan(100);
  expect(refused[0].headers.get("retry-after")).toBe("1");
  expect([await runtime.list(), await outcomeOf(bob.call("whoami"))]).toEqual([[], "ok"]);
  const { items } = await (await gateway.adminIn()).call("audit.list");
  expect(items.filter(({ detail }) => detail.code === "rate_limited")).toHaveLength(1);

  // Behind a proxy everyone comes from loopback, so the metrics need a token.
  const metrics = async ({ token }) =>
    (await fetch(`${gateway.url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).status;
  expect([await metrics({}), await metrics(bob), await metrics(await gateway.adminIn())]).toEqual([401, 403, 200]);
});

test("it serves TLS by its flags, and a client checks the certificate", async () => {
  const authority = createAuthority("The tests' gateway");
  const folder = writeFiles(tempFolder(), { ...issue(authority, "localhost"), ca: authority.certificate });
  const server = openCli(tempFolder("home")).start(
    `serve --listen localhost:0 --tls-cert ${folder}/cert --tls-key ${folder}/key`,
  );
  await server.stdout.until(/admin-token/);
  const [, url, file] = /login (\S+) < (\S+)/.exec(server.stdout.text);
  const env = { HOLDFAST_URL: url, HOLDFAST_TOKEN_FILE: file };
  expect(await openCli(tempHome(), env)("whoami")).toMatchObject({
    stderr: expect.stringMatching(/NODE_EXTRA_CA_CERTS/),
  });
  const trusting = openCli(tempHome(), { ...env, NODE_EXTRA_CA_CERTS: `${folder}/ca` });
  expect(await trusting("run --rm -- echo over TLS")).toMatchObject({ status: 0, stdout: "over TLS\n" });
  server.child.kill("SIGTERM");
  expect((await server.done).status).toBe(0);
});

test("serve refuses what is unsafe or cannot work, and says what to do", async () => {
  const { gateway } = await openOrg();
  const second = openCli(gateway.home)("serve --listen 0");
  const cli = openCli(tempFolder("home"));
  for (const [flags, message] of [
    ["--listen 0.0.0.0:0", /in the clear.*--tls-cert/],
    ["--listen nonsense", /HOST:PORT/],
    [`--listen ${gateway.port}`, /in use.*--listen/i],
    ["--tls-cert /dev/null", /both/],
    ["--database postgres://app:hunter2@127.0.0.1:1/db", /^(?!.*hunter2).*HOLDFAST_DATABASE.*Cannot open/s],
    ["--workspace-pool fast", /--storage-pool/],
  ]) {
    expect(await cli("serve", flags)).toMatchObject({ status: 125, stderr: expect.stringMatching(message) });
  }
  expect(await second).toMatchObject({ status: 125, stderr: expect.stringMatching(/Another gateway/) });
});
