// Registries that fail, lie or are not there.
import { once } from "node:events";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { parseChallenges } from "../../src/image/registry/challenge.ts";
import { SignIn } from "../../src/image/registry/sign-in.ts";
import { Transport } from "../../src/image/registry/transport.ts";
import { buildImage, writeLayout } from "../support/registry.ts";
import { serve } from "../support/servers.ts";
import { failureOf } from "../support/streams.ts";
import { basic, openClient, scriptedRegistry, smallImage, webServer } from "./support.ts";

const image = smallImage({ count: 1, bytes: 20_000 });
const [layer] = image.layers;

/** A registry whose script is only for the layer. */
function withLayer(script, tls) {
  return scriptedRegistry(
    image,
    (request, response, turn) => (turn.blob === layer ? script(request, response, turn) : turn.answer()),
    tls,
  );
}

async function expectPull(registry, options) {
  const client = openClient(options);
  await client.pull(registry.name);
  client.expectToHold(image);
}

const pullFailure = (registry, options) => failureOf(openClient(options).pull(registry.name));
const rangesAsked = (registry) => registry.requestsFor(layer).map(({ headers }) => headers.range);

test("one connection serves a whole pull, and is closed with it", async () => {
  const registry = await scriptedRegistry(image, undefined, "127.0.0.1");
  await expectPull(registry);
  expect([registry.requests.length, registry.sockets.length]).toEqual([3, 1]);
  await expect.poll(() => registry.sockets[0].destroyed).toBe(true);
});

test("resets, 5xx and 429 are tried again, for manifests as for blobs", async () => {
  const registry = await scriptedRegistry(image, (request, response, { count, answer }) => {
    if (count === 1) request.socket.resetAndDestroy();
    else if (count <= 4) response.writeHead([503, 429, 500][count - 2]).end();
    else answer();
  });
  await expectPull(registry);
  expect(registry.requests).toHaveLength(15);
});

test("a registry that keeps failing is given up, and one that refuses is asked once", async () => {
  for (const [status, tries, code] of [
    [502, 6, "unavailable"],
    [400, 1, "protocol"],
    [404, 1, "not_found"],
  ]) {
    const registry = await withLayer((_, response) => response.writeHead(status).end());
    expect(await pullFailure(registry)).toMatchObject({ code });
    expect(registry.requestsFor(layer)).toHaveLength(tries);
  }
});

test("Retry-After is obeyed, and a long one is told at once", async () => {
  const times = [];
  const brief = await withLayer((_, response, { answer }) =>
    times.push(performance.now()) > 1 ? answer() : response.writeHead(429, { "Retry-After": "1" }).end(),
  );
  await expectPull(brief);
  expect(times[1] - times[0]).toBeGreaterThan(990);

  for (const wait of ["3600", new Date(Date.now() + 3_600_000).toUTCString()]) {
    const long = await withLayer((_, response) => response.writeHead(429, { "Retry-After": wait }).end());
    expect((await pullFailure(long)).message).toMatch(/rate limit of .* Try again in 3\d{3} s, sign in/);
    expect(long.requestsFor(layer)).toHaveLength(1);
  }
});

test("a download that is cut goes on from where it was, for as long as it gains", async () => {
  const registry = await withLayer((_request, _response, { answer }) => answer({ most: 2000 }));
  await expectPull(registry);
  expect(rangesAsked(registry)).toEqual([
    undefined,
    ...Array.from({ length: 10 }, (_, at) => `bytes=${2000 * (at + 1)}-`),
  ]);
});

test.each([
  ["ignores Range", (_response, answer) => answer({ from: 0 })],
  ["starts too early", (_response, answer) => answer({ from: 10 })],
  ["starts too late", (_response, answer) => answer({ from: 9000 })],
  ["refuses Range", (response) => response.writeHead(416).end()],
])("a download is resumed from a server that %s", async (_, ranged) => {
  const script = ({ headers }, response, { count, answer }) =>
    headers.range ? ranged(response, answer) : answer({ most: count === 1 ? 5000 : undefined });
  await expectPull(await withLayer(script));
});

test("a stall is given up, before an answer or in it", async () => {
  const registry = await withLayer((_request, _response, { count, answer }) => {
    if (count > 1) answer(count === 2 ? { most: 5000, stall: true } : {});
  });
  await expectPull(registry, { patience: { stallMs: 300, tries: 100 } });
  expect(rangesAsked(registry).at(-1)).toBe("bytes=5000-");
  const silent = await withLayer(() => {});
  expect((await pullFailure(silent, { patience: { stallMs: 50, tries: 1 } })).message).toContain(
    "has said nothing for",
  );
});

test("an abort ends a pull with its reason, and the next goes on from there", async () => {
  const registry = await withLayer((_request, _response, { count, answer }) =>
    answer(count === 1 ? { most: 5000, stall: true } : {}),
  );
  const [client, stop] = [openClient(), new AbortController()];
  const source = await client.open(registry.name, stop.signal);
  const reason = new Error("enough");
  expect(await failureOf(source.fetch(layer, (bytes) => bytes === 5000 && stop.abort(reason)))).toBe(reason);
  await source.close();
  await client.pull(registry.name);
  expect(rangesAsked(registry)).toEqual([undefined, "bytes=5000-"]);
});

test.each([
  ["manifest", image.manifest],
  ["configuration", image.config],
  ["layer", layer],
])("a changed or endless %s is refused, and not stored", async (_, target) => {
  const endless = (response) =>
    response.on("drain", () => response.write(Buffer.alloc(65_536))).write(Buffer.alloc(65_536));
  const changed = (_response, answer) => answer({ bytes: Buffer.from(target.bytes).fill(" ", 20, 21) });
  for (const lie of [changed, endless]) {
    const registry = await scriptedRegistry(image, (_request, response, { blob, answer }) =>
      blob === target ? lie(response, answer) : answer(),
    );
    const client = openClient();
    expect((await failureOf(client.pull(`${registry.name}@${image.digest}`))).code).toMatch(/corrupt|limit_exceeded/);
    expect(client.blobs.has(target.digest)).toBe(false);
  }
});

test("a manifest must have the digest that the registry claims for it", async () => {
  const registry = await scriptedRegistry(image, (_request, response, { answer }) => {
    response.setHeader("Docker-Content-Digest", layer.digest);
    answer();
  });
  expect(await pullFailure(registry)).toMatchObject({ code: "corrupt" });
});

test("what is not a registry is said not to be, after one try", async () => {
  const page = await webServer((_, response) => response.end("<html>Sign in to the hotel's network"));
  expect((await pullFailure({ name: `${page.host}/x` })).message).toContain("sent a web page");
  const other = await serve((socket) => socket.end("SSH-2.0-OpenSSH\r\n"));
  expect((await pullFailure({ name: `127.0.0.1:${other.port}/x` })).message).toContain("does not answer in HTTP");

  const gone = await serve(() => {});
  await once(gone.server.close(), "close");
  const dialled = [];
  const connect = (url, dial) => dialled.push(url) && dial(url);
  const { message } = await pullFailure({ name: `127.0.0.1:${gone.port}/x` }, { connect });
  expect([message, dialled.length]).toEqual([
    expect.stringMatching(/^Cannot reach 127.*ECONNREFUSED.*Check that a registry runs there/),
    1,
  ]);
});

test("a registry that restarts during a pull is waited for", async () => {
  const registry = await withLayer((request, _response, { count, answer }) => {
    if (count > 1) return answer();
    registry.server.close();
    request.socket.destroy();
  });
  const connect = (url, dial) =>
    dial(url).catch(async (error) => {
      if (!registry.server.listening) await once(registry.server.listen(registry.port, "127.0.0.1"), "listening");
      throw error;
    });
  await expectPull(registry, { connect });
});

const ADA = `Basic ${basic("ada", "hunter2")}`;
const asAda = ({ host }) => ({ docker: { auths: { [host]: { auth: basic("ada", "hunter2") } } } });

/** Wants a password, and sends those who ask for the layer on. */
function redirecting(location, tls) {
  return scriptedRegistry(
    image,
    (request, response, { blob, answer }) => {
      if (request.headers.authorization !== ADA) response.writeHead(401, { "WWW-Authenticate": "Basic" }).end();
      else if (blob === layer && !request.url.includes("?")) response.writeHead(307, { Location: location }).end();
      else answer();
    },
    tls,
  );
}

test("credentials follow a redirect within the registry, and no other; Range follows both", async () => {
  const within = await redirecting(`./${layer.digest}?moved`);
  await expectPull(within, asAda(within));

  const storage = await withLayer((_request, _response, { answer }) => answer({ most: 15_000 }));
  const registry = await redirecting(`${storage.url}/blobs/${layer.digest}?signature=x`);
  await expectPull(registry, asAda(registry));
  expect(storage.requests.map(({ headers }) => [headers.authorization, headers.range])).toEqual([
    [undefined, undefined],
    [undefined, "bytes=15000-"],
  ]);
});

test("a challenge from where a redirect leads is not answered, and a signed URL is not shown", async () => {
  const storage = await webServer((_, response) =>
    response.writeHead(401, { "WWW-Authenticate": `Bearer realm="${storage.url}"` }).end(),
  );
  const registry = await redirecting(`${storage.url}/x?signature=SIGNED`);
  const failure = await pullFailure(registry, asAda(registry));
  expect(failure.message).toContain(`${storage.host} answered with status 401`);
  expect(inspect(failure)).not.toContain("SIGNED");
  expect(storage.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});

test("a redirect never goes down from https, off the web, or round for ever", async () => {
  const storage = await scriptedRegistry(image);
  for (const [location, why] of [
    [`${storage.url}/blobs/${layer.digest}`, "from https to plain HTTP"],
    ["file:///x", "no web address"],
    [`./${layer.digest}`, "more than 10 times"],
  ]) {
    const registry = await redirecting(location, "127.0.0.1");
    expect((await pullFailure(registry, asAda(registry))).message).toContain(why);
  }
  expect(storage.requests).toEqual([]);
});

test("a registry's words are shown as text, without the secrets that it repeats", async () => {
  const registry = await scriptedRegistry(image, ({ headers }, response) => {
    const errors = [{ message: `\x1b[2J ${headers.authorization} hunter2 at https://a.test/?sig=1` }];
    response.writeHead(401, { "WWW-Authenticate": "Basic" }).end(JSON.stringify({ errors }));
  });
  expect((await pullFailure(registry, asAda(registry))).message).toContain(
    'It said "\\u001b[2J Basic … … at https://a.test/?…"',
  );
  expect(registry.requests).toHaveLength(2);
});

/** Each token is good until the next is given, or until `expire` is called. */
async function withTokens(served, { life = {}, realm, onTurn = () => {} } = {}) {
  let valid = 0;
  const tokens = await webServer((_, response) => response.end(JSON.stringify({ token: `t${++valid}`, ...life })));
  const registry = await scriptedRegistry(served, (request, response, turn) => {
    onTurn(turn, () => valid++);
    if (request.headers.authorization === `Bearer t${valid}`) return turn.answer();
    response.writeHead(401, { "WWW-Authenticate": `Bearer realm="${realm ?? tokens.url}",service="s"` }).end();
  });
  return { ...registry, tokens };
}

test("a token that runs out in a pull is renewed, once for all the layers", async () => {
  const many = smallImage({ count: 12 });
  const registry = await withTokens(many, {
    onTurn: ({ blob, count }, expire) => blob === many.layers[0] && count === 1 && expire(),
  });
  const client = openClient();
  await client.pull(registry.name);
  client.expectToHold(many);
  expect(registry.tokens.requests.map(({ url }) => url)).toEqual(
    Array(2).fill("/?service=s&scope=repository%3Asome%2Fimage%3Apull"),
  );
});

test("a token whose life is over is renewed before it is refused", async () => {
  const registry = await withTokens(image, { life: { expires_in: 1e-6 } });
  await expectPull(registry);
  expect(registry.requests).toHaveLength(4);
  expect(new Set(registry.requests.map(({ headers }) => headers.authorization)).size).toBe(4);
});

test("a token that could not be a header is refused", async () => {
  const registry = await withTokens(image, { life: { token: "a\r\nX: SECRET" } });
  expect((await pullFailure(registry)).message).toMatch(/gave no token that can be used\.$/);
});

test("an identity token does not follow a redirect to another server", async () => {
  const elsewhere = await webServer((_, response) => response.end("{}"));
  const realm = await webServer((_, response) => response.writeHead(307, { Location: elsewhere.url }).end());
  const registry = await withTokens(image, { realm: realm.url });
  const docker = { auths: { [registry.host]: { identitytoken: "x" } } };
  expect((await pullFailure(registry, { docker })).message).toContain("sent the sign-in on");
  expect([realm.requests.length, elsewhere.requests.length]).toEqual([1, 0]);
});

test("challenges are read with their quotes, commas and any case", () => {
  const header =
    'Negotiate, BASIC realm="a, \\"b\\"", Bearer Realm = "https://a/t?x=1",scope="r:a:pull,push",service=s';
  expect(parseChallenges(header).map(({ scheme, parameters }) => [scheme, Object.fromEntries(parameters)])).toEqual([
    ["negotiate", {}],
    ["basic", { realm: 'a, "b"' }],
    ["bearer", { realm: "https://a/t?x=1", scope: "r:a:pull,push", service: "s" }],
  ]);
});

/** Takes pushes. `script` may answer an upload itself, and is told which try it is. */
async function pushTo(script, manifestHeaders = {}) {
  const big = buildImage({ layers: [[{ path: "a", contents: Buffer.alloc(8 * 1024 ** 2) }]], compression: "none" });
  const [client, stored] = [openClient(), []];
  let tries = 0;
  const server = await webServer(async (request, response) => {
    if (request.method === "HEAD") return response.writeHead(404).end();
    if (request.method === "POST") return response.writeHead(202, { Location: "/upload?state=a%2Bb" }).end();
    if (request.url.includes("/upload") && script(request, response, ++tries)) return;
    stored.push([request.url, Buffer.concat(await request.toArray()).length]);
    response.writeHead(201, manifestHeaders).end();
  });
  const source = await client.pull(`oci:${writeLayout({ a: big })}`);
  return { big, stored, client, push: (to = `${server.host}/a:1`) => client.push(source, to) };
}

test("an upload that is cut or refused part way is sent again, and the manifest goes last", async () => {
  const { big, stored, push } = await pushTo((request, response, tries) => {
    if (tries === 1) return request.once("data", () => request.socket.resetAndDestroy());
    return tries === 2 && response.writeHead(503).end();
  });
  expect(await push()).toBe(big.digest);
  const uploads = big.blobs.map(({ digest, size }) => [
    `/upload?state=a%2Bb&digest=${encodeURIComponent(digest)}`,
    size,
  ]);
  expect(stored).toEqual([...uploads, ["/v2/a/manifests/1", big.manifest.size]]);
});

test("a push fails if the registry changes the manifest, the name is wrong, or a blob has gone", async () => {
  const { big, client, push } = await pushTo(() => false, { "Docker-Content-Digest": layer.digest });
  await expect(push()).rejects.toThrow("It changed the manifest");
  await expect(push("oci:/somewhere")).rejects.toThrow("not in a registry");
  await expect(push(`localhost:1/a@${layer.digest}`)).rejects.toThrow(`the image's digest is ${big.digest}`);
  await client.blobs.remove(big.layers[0].digest);
  await expect(push()).rejects.toThrow("no longer stored");
});

test("tokens that are renewed without end are not all kept", async () => {
  const tokens = await webServer((_, response) =>
    response.end(JSON.stringify({ token: `t${tokens.requests.length}` })),
  );
  const transport = new Transport(openClient().access);
  const signIn = new SignIn(transport, tokens.host, ["repository:a:pull"]);
  const challenge = { url: new URL(tokens.url), header: () => `Bearer realm="${tokens.url}"` };
  for (let turn = 0; turn < 40; turn++) await signIn.answer(challenge, await signIn.authorization());
  transport.close();
  expect([...signIn.secrets]).toContain("t40");
  expect([...signIn.secrets]).toHaveLength(16);
});

test("connections are kept to only so many of the servers that a registry redirects to", async () => {
  const storage = await webServer((_, response) => response.end());
  storage.server.keepAliveTimeout = 0;
  const transport = new Transport(openClient({ connect: (_, dial) => dial(new URL(storage.url)) }).access);
  for (let port = 1; port <= 40; port++) {
    await (await transport.send({ method: "GET", url: new URL(`http://127.0.0.1:${port}`) })).remark();
  }
  expect(storage.sockets).toHaveLength(40);
  await expect.poll(() => storage.sockets.filter(({ destroyed }) => !destroyed).length).toBe(16);
  transport.close();
});
