// Docker's settings, mirrors and proxies. No name here is looked up: a proxy or a dialler of the test's takes them all.
import * as net from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HoldfastError } from "../../src/api/errors.ts";
import { proxyTo } from "../../src/egress/upstream/proxy.ts";
import { failureOf } from "../support/streams.ts";
import { AUTHORITY, basic, certificateFor, openClient, scriptedRegistry, smallImage, webServer } from "./support.ts";

const image = smallImage();
const ADA = { username: "ada", password: "a:b" };
const auth = basic("ada", "a:b");
const helper = (name, script) => ({ [`bin/docker-credential-${name}`]: `#!/bin/sh\n${script}\n` });

test.each([
  [
    "docker.io",
    { "https://index.docker.io/v1/access-token": { auth: basic("x", "y") }, "https://index.docker.io/v1/": { auth } },
    ADA,
  ],
  ["docker.io", { "docker.io": { auth } }, ADA],
  ["a.test:5000", { "a.test": { auth: basic("x", "y") }, "https://A.test:5000/v2/": { auth: ` ${auth}\n` } }, ADA],
  ["a.test", { "a.test": { auth: basic("ada", "a:b\n") } }, ADA],
  ["a.test", { "a.test": ADA }, ADA],
  ["a.test", { "a.test": { auth, identitytoken: "i" } }, { identityToken: "i" }],
  ["a.test", { "a.test": { registrytoken: "r" } }, { bearer: "r" }],
  ["a.test", { "a.test": {} }, null],
  ["a.test", { "a.test.evil.test": { auth }, "b.a.test": { auth }, "a.test:5000": { auth } }, null],
])("the credentials for %s are found in %j", async (registry, auths, wanted) => {
  expect(await openClient({ docker: { auths } }).access.credentials(registry)).toEqual(wanted);
});

test("config.json is read as editors save it, from DOCKER_CONFIG too", async () => {
  const text = `\ufeff${JSON.stringify({ auths: { "a.test": { auth } } }, null, 2).replaceAll("\n", "\r\n")}\r\n`;
  for (const [content, wanted] of [
    [text, ADA],
    [Buffer.from(text, "utf16le"), ADA],
    ["\r\n", null],
  ]) {
    const { home } = openClient({ files: { "elsewhere/config.json": content } });
    expect(await openClient({ env: { DOCKER_CONFIG: join(home, "elsewhere") } }).access.credentials("a.test")).toEqual(
      wanted,
    );
  }
});

test("a registry's own helper comes before the store, and that before the file", async () => {
  const docker = {
    credsStore: "store",
    credHelpers: { "own.test": "own", "file.test": "" },
    auths: { "file.test": { auth }, "unknown.test": { auth } },
  };
  const files = {
    ...helper("own", `echo '{"Username":"<token>","Secret":"refresh"}'`),
    ...helper(
      "store",
      `key=$(cat); [ $key = unknown.test ] && echo credentials not found in native keychain && exit 1
      echo "{\\"Username\\":\\"$*\\",\\"Secret\\":\\"$key\\"}"`,
    ),
  };
  const { access } = openClient({ docker, files });
  expect(
    await Promise.all(["own.test", "docker.io", "file.test", "unknown.test"].map((name) => access.credentials(name))),
  ).toEqual([{ identityToken: "refresh" }, { username: "get", password: "https://index.docker.io/v1/" }, ADA, ADA]);
});

test.each([
  ["is not on the PATH", { docker: { credsStore: "desktop" } }],
  [
    "gave no credentials",
    { docker: { credsStore: "x" }, files: helper("x", "echo hunter2; echo hunter2 >&2; exit 1") },
  ],
  ["gave no credentials", { docker: { credsStore: "x" }, files: helper("x", "exec yes hunter2") }],
  ["which is no name", { docker: { credsStore: "../x; true" } }],
  ["is not a JSON object", { files: { ".docker/config.json": '{"auths": hunter2' } }],
])("settings that are broken (%s) stop only a pull that needs them", async (why, settings) => {
  const tokens = await webServer((_, response) => response.end('{"token":"anyone"}'));
  const registry = await scriptedRegistry(image, ({ url, headers }, response, { answer }) =>
    headers.authorization && !url.includes("private")
      ? answer()
      : response.writeHead(401, { "WWW-Authenticate": `Bearer realm="${tokens.url}"` }).end(),
  );
  const client = openClient(settings);
  await client.pull(registry.name);
  const { message } = await failureOf(client.pull(`${registry.host}/private`));
  expect(message).toContain(why);
  expect(message).not.toContain("hunter2");
});

test("plain HTTP is for loopback and for what is listed", () => {
  const { access } = openClient({
    env: { HOLDFAST_INSECURE_REGISTRIES: "A.test:5000, http://b.test/ 10.1.0.0/16,[fd00::1]:80" },
  });
  const allowed = ["localhost:1", "127.9.9.9", "[::1]:5", "a.test:5000", "b.test:81", "10.1.2.3:5000", "[fd00::1]"];
  const others = ["a.test", "a.test:5001", "x.b.test", "10.2.0.1", "127.0.0.1.evil.test", "localhost.evil.test"];
  expect([...allowed, ...others].filter((host) => access.allowsPlainHttp(new URL(`http://${host}`)))).toEqual(allowed);
});

test("a registry that asks for a client's certificate gets the one in certs.d", async () => {
  const tls = {
    ...certificateFor("127.0.0.1"),
    ca: AUTHORITY.certificate,
    requestCert: true,
    rejectUnauthorized: false,
  };
  const registry = await scriptedRegistry(
    image,
    ({ socket }, response, { answer }) => (socket.getPeerX509Certificate() ? answer() : response.writeHead(403).end()),
    tls,
  );
  const [{ cert, key }, folder] = [certificateFor("client.test"), `.docker/certs.d/${registry.host}`];
  await openClient({ files: { [`${folder}/client.cert`]: cert, [`${folder}/client.key`]: key } }).pull(registry.name);
  expect(await failureOf(openClient().pull(registry.name))).toMatchObject({ code: "permission_denied" });
  await expect(openClient({ files: { [`${folder}/client.cert`]: cert } }).pull(registry.name)).rejects.toThrow(
    "client.key",
  );

  const strict = await scriptedRegistry(image, undefined, { ...tls, rejectUnauthorized: true });
  await expect(openClient().pull(strict.name)).rejects.toThrow("wants a client's certificate");
});

test("a certificate for another name is refused, and plain HTTP is not tried instead", async () => {
  const [registry, schemes] = [await scriptedRegistry(image, undefined, "other.test"), []];
  const connect = (url, dial) => schemes.push(url.protocol) && dial(url);
  await expect(openClient({ connect }).pull(registry.name)).rejects.toThrow("is not trusted");
  expect(schemes).toEqual(["https:"]);
});

/** Tunnels the names that it is given to those servers, and refuses all others. */
async function startProxy(routes, tls) {
  const [proxy, tunnels] = [await webServer(() => {}, tls), []];
  proxy.server.on("connect", ({ url, headers }, socket) => {
    tunnels.push([url, headers["proxy-authorization"]]);
    if (!routes[url]) return socket.end("HTTP/1.1 502 No\r\n\r\n");
    const onward = net.connect(routes[url].port, "127.0.0.1").on("error", () => socket.destroy());
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket
      .on("error", () => {})
      .on("close", () => onward.destroy())
      .pipe(onward)
      .pipe(socket);
  });
  return { ...proxy, tunnels };
}

test.each([undefined, "127.0.0.1"])("a pull goes through HTTPS_PROXY (with TLS: %s)", async (tls) => {
  const registry = await scriptedRegistry(image, undefined, "registry.test");
  const proxy = await startProxy({ "registry.test:443": registry }, tls);
  const client = openClient({ env: { HTTPS_PROXY: proxy.url.replace("//", "//ada:a%3Ab@") } });
  await client.pull("registry.test/x");
  client.expectToHold(image);
  expect(proxy.tunnels[0]).toEqual(["registry.test:443", `Basic ${auth}`]);
  expect(registry.requests[0].headers).toMatchObject({ host: "registry.test" });
  expect(registry.requests[0].headers).not.toHaveProperty("proxy-authorization");
  expect((await failureOf(client.pull("other.test/x"))).message).toMatch(/through the proxy at 127.0.0.1:\d+: .* 502/);
});

test("the scheme chooses the proxy, and NO_PROXY and loopback go without", () => {
  const env = { https_proxy: "secure.test:1", HTTP_PROXY: "plain.test:1", NO_PROXY: ".near.test" };
  const urls = ["https://a.test:80", "http://a.test:5000", "https://a.near.test", "https://localhost:5000"];
  expect(urls.map((url) => proxyTo(new URL(url), env)?.hostname)).toEqual([
    "secure.test",
    "plain.test",
    undefined,
    undefined,
  ]);
});

test("a registry elsewhere that has no TLS is used only once it is listed", async () => {
  const registry = await scriptedRegistry(image);
  const proxy = await startProxy({ "plain.test:5000": registry, "plain.test:80": registry });
  const env = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };
  await expect(openClient({ env }).pull("plain.test:5000/x")).rejects.toThrow("add it to HOLDFAST_INSECURE_REGISTRIES");
  await expect(openClient({ env }).pull("plain.test/x")).rejects.toThrow("plain.test:443");
  expect(registry.requests).toEqual([]);
  const listed = openClient({ env: { ...env, HOLDFAST_INSECURE_REGISTRIES: "plain.test" } });
  for (const name of ["plain.test:5000/x", "plain.test/x"]) await listed.pull(name);
  listed.expectToHold(image);
});

test("a registry elsewhere cannot have a password sent in plain HTTP", async () => {
  const realm = await webServer((_, response) => response.end("{}"));
  const challenge = (_, response) =>
    response.writeHead(401, { "WWW-Authenticate": `Bearer realm="${realm.url}"` }).end();
  const proxy = await startProxy({ "registry.test:443": await webServer(challenge, "registry.test") });
  const client = openClient({ env: { HTTPS_PROXY: proxy.url }, docker: { auths: { "registry.test": { auth } } } });
  await expect(client.pull("registry.test/x")).rejects.toThrow("names no https server to sign in at");
  expect(realm.requests).toEqual([]);
});

test("mirrors come from the variable, or else for Docker Hub from daemon.json", () => {
  const files = {
    "etc/daemon.json": JSON.stringify({ "registry-mirrors": ["https://d.test/", 5] }),
    ".docker/daemon.json": "{",
  };
  const mirrors = (value, registry) =>
    openClient({ files, env: { HOLDFAST_REGISTRY_MIRRORS: value } })
      .access.mirrors(registry)
      .map(String);
  const listed = "a.test, ghcr.io=https://g.test/ghcr index.docker.io = http://localhost:1";
  expect(mirrors(listed, "docker.io")).toEqual(["https://a.test/", "http://localhost:1/"]);
  expect(mirrors(listed, "ghcr.io")).toEqual(["https://g.test/ghcr"]);
  expect([mirrors(undefined, "docker.io"), mirrors(undefined, "ghcr.io"), mirrors("", "docker.io")]).toEqual([
    ["https://d.test/"],
    [],
    [],
  ]);
  expect(() => mirrors("https://ada:hunter2@a.test", "docker.io")).toThrow(
    /^Entry 1 of HOLDFAST_REGISTRY_MIRRORS must be [^2]*$/,
  );
});

/** A client for which Docker Hub is `hub`, and nothing else but loopback is there. */
function withHub(hub, mirrors) {
  const connect = async (url, dial) => {
    if (url.hostname === "127.0.0.1") return dial(url);
    if (hub && url.origin === "https://registry-1.docker.io") return dial(new URL(hub.url));
    throw new HoldfastError("unavailable", `Cannot reach ${url.host}.`);
  };
  const docker = { auths: { "https://index.docker.io/v1/": { auth } } };
  return openClient({ connect, docker, env: { HOLDFAST_REGISTRY_MIRRORS: mirrors.join() } });
}

const wantsPassword = ({ headers }, response, { answer }) =>
  headers.authorization === `Basic ${auth}` ? answer() : response.writeHead(401, { "WWW-Authenticate": "Basic" }).end();

test("a mirror that has the image spares the registry", async () => {
  const [hub, mirror] = [await scriptedRegistry(image), await scriptedRegistry(image)];
  await withHub(hub, [`${mirror.url}/cache/`]).pull("alpine");
  expect([mirror.requests[0].url, hub.requests]).toEqual(["/cache/v2/library/alpine/manifests/latest", []]);
});

test("mirrors that fail are passed over, and never get the registry's password", async () => {
  const hub = await scriptedRegistry(image, wantsPassword);
  const nosy = await scriptedRegistry(image, wantsPassword);
  const lying = await scriptedRegistry(image, (_request, _response, { blob, answer }) =>
    answer(blob === image.layers[1] ? { bytes: Buffer.alloc(blob.size) } : {}),
  );
  const client = withHub(hub, ["https://gone.test", nosy.url, lying.url]);
  await client.pull("alpine");
  client.expectToHold(image);
  expect([...new Set(hub.requests.map(({ url }) => url))]).toEqual([
    `/v2/library/alpine/blobs/${image.layers[1].digest}`,
  ]);
  expect(nosy.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});

test("when all fail, the error tells of the mirrors too", async () => {
  const empty = await webServer((_, response) => response.writeHead(404).end());
  expect((await failureOf(withHub(null, [empty.url, "http://plain.test"]).pull("alpine"))).message.split("\n")).toEqual(
    [
      "Cannot reach registry-1.docker.io.",
      expect.stringContaining(`A mirror failed too: ${empty.host} has no image library/alpine:latest`),
      expect.stringContaining("A mirror failed too: plain.test uses plain HTTP"),
    ],
  );
});
