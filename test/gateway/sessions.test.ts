// How a browser signs in, what its session is worth, and how the page is served.
import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { testWith } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { textOf } from "../support/streams.ts";
import { BEARER, openRig } from "./ingress-rig.ts";
import { callerOf, output, recordsOf, refusal, sharedGateway, startGateway } from "./rig.ts";

const DAY_MS = 86_400_000;
const openOrg = sharedGateway();

/** Unlike fetch, this sends any Host and any path as they are. */
async function ask({ port }, path, { method = "GET", headers = {}, body = undefined } = {}) {
  const request = http.request({ host: "127.0.0.1", port, path, method, headers, agent: false });
  const [response] = await once(request.end(body && JSON.stringify(body)), "response");
  const text = await textOf(response);
  const json = response.headers["content-type"] === "application/json" ? JSON.parse(text) : undefined;
  return { status: response.statusCode, headers: response.headers, text, json };
}

function trySignIn(gateway, body, headers = { origin: gateway.url }) {
  return ask(gateway, "/session", { method: "POST", headers, body });
}

async function signIn(gateway, body, site = { origin: gateway.url }) {
  const { status, text, json, headers: answered } = await trySignIn(gateway, body, site);
  expect(status, text).toBe(200);
  const [setCookie] = answered["set-cookie"];
  const headers = { ...site, cookie: setCookie.split(";")[0], "x-holdfast-proof": json.proof };
  const call = (method, path, body?) => ask(gateway, `/api/v1${path}`, { method, headers, body });
  const signOut = (more = {}) => ask(gateway, "/session", { method: "DELETE", headers: { ...headers, ...more } });
  return { setCookie, proof: json.proof, headers, call, signOut, whoami: () => call("GET", "/whoami") };
}

async function codeFrom(caller) {
  return (await caller.call("sessions.createLink")).link.split("#")[1];
}

test("the page comes with a strict policy and a new nonce, its assets compressed, and nothing else comes", async () => {
  const { gateway, admin } = await openOrg();
  const [page, again] = [await ask(gateway, "/"), await ask(gateway, "/invite", { headers: { accept: "text/html" } })];
  const nonceOf = ({ text }) => /name="style-nonce" content="([^"]{24})"/.exec(text)[1];
  expect(nonceOf(page)).not.toBe(nonceOf(again));
  expect(page.headers).toMatchObject({
    "content-security-policy":
      `default-src 'none'; script-src 'self'; style-src 'self' 'nonce-${nonceOf(page)}'; connect-src 'self'; ` +
      "img-src 'self' blob: data:; font-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
  });
  expect((await ask(gateway, "/invite")).text).toMatch(/run `holdfast login`/);

  const [script] = /\/assets\/[^"]+\.js/.exec(page.text);
  const plain = await ask(gateway, script);
  expect(plain.headers["cache-control"]).toMatch(/immutable/);
  for (const [offer, chosen] of Object.entries({ "gzip, br": "br", "br;q=0, gzip": "gzip" })) {
    const answer = await fetch(gateway.url + script, { headers: { "accept-encoding": offer } });
    expect([answer.headers.get("content-encoding"), (await answer.text()) === plain.text]).toEqual([chosen, true]);
  }
  for (const path of ["none.js", "../../cli.js", "..%2f..%2fcli.js", "%2e%2e/%2e%2e/cli.js", "..\\..\\cli.js"])
    expect((await ask(gateway, `/assets/${path}`)).status, path).toBe(404);

  await admin.call("workspaces.create", { name: "dev" });
  const { preview_url } = await admin.call("ports.publish", { workspace: "dev", port: 3000 });
  const atPreview = (path) => ask(gateway, path, { headers: { host: new URL(preview_url).host } });
  expect([(await atPreview("/")).status, (await atPreview(script)).status]).toEqual([401, 401]);
  const statuses = `for path in api/v1/openapi.json "" ${script.slice(1)} session; do
    curl -so /dev/null -w "%{http_code} " "$HOLDFAST_URL/$path"; done`;
  expect(await output(admin, "dev", statuses)).toBe("200 404 404 404");
});

test("a link signs one browser in, as a token that is listed, audited and revocable", async () => {
  const { gateway, join, audit } = await openOrg();
  const ada = await join("ada");
  const { stdout } = await ada.cli("workbench");
  expect(stdout).toMatch(new RegExp(`^${gateway.url}/#hfs_[\\w-]{43}\\n$`));
  const code = stdout.trim().split("#")[1];
  const tries = await Promise.all([1, 2, 3].map(() => trySignIn(gateway, { code })));
  expect(tries.map(({ status }) => status).sort()).toEqual([200, 401, 401]);

  const late = await codeFrom(ada);
  gateway.sql("update sign_ins set expires_at = expires_at - 15 * 60000");
  expect((await trySignIn(gateway, { code: late })).json.error.message).toMatch(/expired.*holdfast workbench/);

  const browser = await signIn(gateway, { code: await codeFrom(ada) });
  expect(browser.setCookie).toMatch(
    new RegExp(`^holdfast_session_${gateway.port}=[\\w-]+; Path=/; Max-Age=259\\d{4}; HttpOnly; SameSite=Strict$`),
  );
  const { json: own } = await browser.whoami();
  expect(own).toMatchObject({ name: "ada", role: "member", platform_admin: false });
  expect((Date.parse(own.expires_at) - Date.now()) / DAY_MS).toBeCloseTo(30, 1);
  expect((await ada.call("tokens.list")).items.at(-1)).toMatchObject({ id: own.token_id, name: "browser" });
  expect((await audit()).at(-1)).toMatchObject({ actor: "ada", action: "sessions.create", target: own.token_id });
  for (const secret of [code, browser.proof, browser.headers.cookie.split("=")[1]])
    expect(recordsOf(gateway)).not.toContain(secret);
  await ada.call("tokens.revoke", { token: own.token_id });
  expect((await browser.whoami()).status).toBe(401);
});

test("a session needs both of its halves, and the gateway's own origin to write or to open a socket", async () => {
  const { gateway, join, name } = await openOrg();
  const ada = await join("ada");
  const [browser, other] = [await signIn(gateway, { token: ada.token }), await signIn(gateway, { token: ada.token })];
  const sent = (changes) => Object.fromEntries(Object.entries({ ...browser.headers, ...changes }).filter(([, v]) => v));
  const statuses = async (changes) => [
    (await ask(gateway, "/api/v1/whoami", { headers: sent(changes) })).status,
    (await ask(gateway, `/api/v1/orgs/${name}/tokens`, { method: "POST", headers: sent(changes) })).status,
  ];
  expect(await statuses({})).toEqual([200, 201]);
  expect(await statuses({ "x-holdfast-proof": null })).toEqual([401, 401]);
  expect(await statuses({ "x-holdfast-proof": other.proof })).toEqual([401, 401]);
  expect(await statuses({ cookie: null })).toEqual([401, 401]);
  expect(await statuses({ origin: null })).toEqual([200, 403]);
  const foreign = ["http://127.0.0.1:1", `https://127.0.0.1:${gateway.port}`, "null"];
  for (const origin of foreign) {
    expect(await statuses({ origin })).toEqual([403, 403]);
    expect((await trySignIn(gateway, { token: ada.token }, { origin })).status).toBe(403);
    expect((await browser.signOut({ origin })).status).toBe(403);
  }
  expect((await trySignIn(gateway, { token: ada.token }, {})).status).toBe(403);
  expect(await statuses({ origin: foreign[0], authorization: `Bearer ${ada.token}` })).toEqual([200, 201]);

  await ada.call("sandboxes.create", { name: "box" });
  const url = `ws://127.0.0.1:${gateway.port}/api/v1/orgs/${name}/sandboxes/box/keeper?generation=1`;
  const dial = (changes, protocols = [`proof.${browser.proof}`, "holdfast"]) =>
    new WebSocket(url, protocols, { headers: sent({ "x-holdfast-proof": null, ...changes }) });
  const failure = async (socket) => (await once(socket, "error"))[0].message;
  expect(await failure(dial({}, ["holdfast"]))).toMatch(/401/);
  for (const origin of [null, ...foreign]) expect(await failure(dial({ origin }))).toMatch(/403/);
  const socket = dial({});
  await once(socket, "open");
  expect(socket.protocol).toBe("holdfast");

  const [{ headers }] = await Promise.all([browser.signOut(), once(socket, "close")]);
  expect(headers["set-cookie"][0]).toMatch(/=; Path=\/; Max-Age=0;/);
  expect([(await browser.whoami()).status, (await other.whoami()).status]).toEqual([401, 200]);
});

test("a session has the standing of the token that it came from, no more, and goes with it", async () => {
  const { gateway, join, name } = await openOrg({ max_workspaces: 2 });
  const ada = await join("ada", "admin");
  const from = async (terms) => {
    const made = await ada.call("tokens.create", terms);
    return { made, ...(await signIn(gateway, { token: made.token })) };
  };
  const [lasting, brief, weak] = [await from({}), await from({ expiry: "1h" }), await from({ role: "viewer" })];
  const deeds = async ({ call }) => [
    (await call("POST", `/orgs/${name}/invites`, { name: "bob" })).status,
    (await call("POST", `/orgs/${name}/workspaces`, { name: "dev", token_role: "admin" })).status,
    (await call("POST", `/orgs/${name}/tokens`, { expiry: "90d" })).status,
  ];
  expect(await deeds(brief)).toEqual([403, 403, 403]);
  expect(await deeds(weak)).toEqual([403, 403, 201]);
  expect(await deeds(lasting)).toEqual([201, 201, 201]);
  expect((await brief.whoami()).json.expires_at).toBe(brief.made.expires_at);

  // One session cannot prolong itself through another.
  const link = async ({ call }) => ({ code: (await call("POST", "/sign-in-links")).json.link.split("#")[1] });
  const second = await signIn(gateway, await link(lasting));
  expect((await second.whoami()).json.expires_at).toBe((await lasting.whoami()).json.expires_at);
  await lasting.signOut();
  expect((await ada.call("invites.list")).items).toMatchObject([{ name: "bob" }]);
  const unused = await link(second);
  await ada.call("tokens.revoke", { token: lasting.made.id });
  expect([(await second.whoami()).status, (await trySignIn(gateway, unused)).status]).toEqual([401, 401]);

  const token = await output(ada, "dev", 'cat "$HOLDFAST_TOKEN_FILE"');
  const workspace = await callerOf(gateway.url, token);
  await refusal("permission_denied", workspace.call("sessions.createLink"));
  await refusal("permission_denied", workspace.call("layout.get"));
  expect((await trySignIn(gateway, { token })).status).toBe(403);
});

test("serve prints its admin's link, https gets a host's cookie, and old rows and floods are kept down", async () => {
  const site = { host: "holdfast.test", origin: "https://holdfast.test" };
  const gateway = await startGateway({ flags: ["--public-url", site.origin] });
  await gateway.process.stdout.until(/#hfs_.*\n/);
  const [, code] = /https:\/\/holdfast\.test\/#(\S+)\n$/.exec(gateway.process.stdout.text);
  const browser = await signIn(gateway, { code }, site);
  expect(browser.setCookie).toMatch(/^__Host-holdfast_session_443=.*; Secure$/);
  expect((await browser.whoami()).json).toMatchObject({ name: "admin", platform_admin: true });
  expect(recordsOf(gateway)).not.toContain(code);

  const preview = await openRig();
  const cookie = `${browser.headers.cookie}; holdfast_session_7420=a; app=1`;
  expect(JSON.parse((await preview.ask("/", { ...BEARER, cookie })).text).cookie).toBe("app=1");

  const counts = () => gateway.sql("select (select count(*) from sign_ins) a, count(parent_id) b from tokens")[0];
  for (let made = 0; made < 33; made++) {
    await codeFrom(gateway.admin);
    await signIn(gateway, { token: gateway.admin.token });
  }
  expect([counts(), (await browser.whoami()).status]).toMatchObject([{ a: 32, b: 32 }, 401]);
  await expect
    .poll(async () => {
      const flood = await Promise.all(Array.from({ length: 100 }, () => trySignIn(gateway, { code: "hfs_guess" })));
      return [...new Set(flood.map(({ status }) => status))].sort();
    })
    .toEqual([401, 429]);

  gateway.sql("update sign_ins set expires_at = 1");
  gateway.sql("update tokens set expires_at = 1 where parent_id is not null");
  fs.writeFileSync(join(gateway.home, "admin-token"), "hf_stale\n");
  await gateway.restart();
  await gateway.process.stdout.until(/run `holdfast workbench`/);
  await expect.poll(counts).toMatchObject({ a: 0, b: 0 });
});

testWith(...POSTGRES)("on PostgreSQL too a link is used once, and a session goes with its token", async () => {
  const gateway = await startGateway({ env: { HOLDFAST_DATABASE: (await startPostgres()).database() } });
  const { id, token } = await gateway.admin.call("tokens.create");
  const code = await codeFrom(await callerOf(gateway.url, token));
  const tries = await Promise.all([1, 2, 3].map(() => trySignIn(gateway, { code })));
  expect(tries.map(({ status }) => status).sort()).toEqual([200, 401, 401]);
  const browser = await signIn(gateway, { token });
  const layout = { revision: 0, tabs: [{ id: "t", root: { pane: "p" } }] };
  const changes = await Promise.all([1, 2].map(() => browser.call("PUT", "/orgs/default/layout", layout)));
  expect(changes.map(({ status }) => status).sort()).toEqual([200, 409]);
  await gateway.admin.call("tokens.revoke", { token: id });
  expect((await browser.whoami()).status).toBe(401);
});
