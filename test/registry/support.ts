import { createSign, randomBytes, randomUUID, X509Certificate } from "node:crypto";
import * as fs from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { join } from "node:path";
import { expect } from "vitest";
import { localAccess } from "../../src/box/images/access.ts";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { parseImageName } from "../../src/image/reference.ts";
import { pushImage } from "../../src/image/registry/push.ts";
import { openSource } from "../../src/image/sources/open.ts";
import { BlobStore } from "../../src/image/store/blobs.ts";
import { findKeeper, tempFolder, writeFiles } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { buildImage } from "../support/registry.ts";
import { serve } from "../support/servers.ts";

export const AUTHORITY = createAuthority("registry tests");

export function certificateFor(host) {
  return issue(AUTHORITY, host);
}

/** Its layers do not compress, so they are about `bytes` long. */
export function smallImage({ count = 2, bytes = 2000, ...more } = {}) {
  const layer = () => [{ path: "file", contents: randomBytes(bytes) }];
  return buildImage({ layers: Array.from({ length: count }, layer), ...more });
}

export function basic(user, password) {
  return Buffer.from(`${user}:${password}`).toString("base64");
}

/** A machine with an empty store, and no settings but these. `docker` is its config.json, and `files` are in its home. */
export function openClient({ env = {}, docker, files = {}, trusts = true, patience, connect } = {}) {
  const home = writeFiles(tempFolder(), {
    "ca.pem": AUTHORITY.certificate,
    ...(docker && { ".docker/config.json": JSON.stringify(docker) }),
    ...files,
  });
  const variables = {
    HOME: home,
    PATH: `${home}/bin:/usr/bin:/bin`,
    ...(trusts && { SSL_CERT_FILE: `${home}/ca.pem` }),
    ...env,
  };
  const local = localAccess(variables, join(home, "etc"));
  const access = connect
    ? { ...local, connect: (url, aborted) => connect(url, (to) => local.connect(to, aborted)) }
    : local;
  const blobs = new BlobStore(join(home, "blobs"), findKeeper);
  const options = { access, blobs, patience: { firstDelayMs: 1, ...patience } };
  const open = (name, signal) => openSource(parseImageName(name), { ...options, signal });
  return {
    home,
    access,
    blobs,
    open,
    async pull(name) {
      const source = await open(name);
      await Promise.all(source.image.layers.map((layer) => source.fetch(layer))).finally(source.close);
      return source;
    },
    push: ({ image }, to, more) => pushImage(image, parseImageName(to), { ...options, ...more }),
    expectToHold(image) {
      for (const { digest, bytes } of [...image.blobs, image.manifest]) {
        expect(fs.readFileSync(blobs.pathOf(digest)).equals(bytes)).toBe(true);
      }
    },
  };
}

/** A web server that notes its requests. With `tls` it has a certificate for that name, or those options. */
export async function webServer(handle, tls) {
  const requests = [];
  const listener = (request, response) => {
    requests.push(request);
    handle(request, response);
  };
  const secure = typeof tls === "string" ? certificateFor(tls) : tls;
  const { port, ...served } = await serve(tls ? https.createServer(secure, listener) : http.createServer(listener));
  const host = `127.0.0.1:${port}`;
  return { ...served, port, host, url: `http${tls ? "s" : ""}://${host}`, requests };
}

/**
 * Serves one image under every name. `script` sees each request first, with { blob, count, answer }: what is asked
 * for, how often it has been, and the usual answer.
 */
export async function scriptedRegistry(image, script = (_request, _response, { answer }) => answer(), tls = undefined) {
  const counts = new Map();
  const server = await webServer((request, response) => {
    const wanted = /\/(?:manifests|blobs)\/([^?]*)/.exec(request.url)?.[1] ?? "";
    const blob = /^\w+$/.test(wanted)
      ? image.manifest
      : [...image.blobs, ...image.manifests].find(({ digest }) => digest === wanted);
    counts.set(wanted, (counts.get(wanted) ?? 0) + 1);
    const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range)?.[1] ?? 0);
    /** With `most`, the connection is cut after that many bytes, or with `stall` left open. */
    const answer = ({ from = start, bytes = blob?.bytes, most, stall } = {}) => {
      if (!bytes) return response.writeHead(404).end();
      const range = from > 0 && { "Content-Range": `bytes ${from}-${bytes.length - 1}/${bytes.length}` };
      response.writeHead(range ? 206 : 200, { "Content-Length": bytes.length - from, ...range });
      if (most === undefined || from + most >= bytes.length) return response.end(bytes.subarray(from));
      response.write(bytes.subarray(from, from + most), () => stall || request.socket.end());
    };
    script(request, response, { blob, count: counts.get(wanted), answer });
  }, tls);
  const requestsFor = ({ digest }) => server.requests.filter(({ url }) => url.includes(digest));
  return { ...server, name: `${server.host}/some/image:1`, requestsFor };
}

/** Gives docker-registry's tokens. `grant` gets { user, password, refreshToken } and a scope, and returns its actions. */
export async function tokenServer(grant) {
  const { cert, key } = certificateFor("tokens.test");
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const server = await webServer(async (request, response) => {
    const form = new URLSearchParams(
      request.method === "POST" ? (await request.toArray()).join("") : request.url.split("?")[1],
    );
    const [user, password] = Buffer.from(request.headers.authorization?.slice(6) ?? "", "base64")
      .toString()
      .split(/:(.*)/);
    const who = { user, password, refreshToken: form.get("refresh_token") };
    const scopes = form
      .getAll("scope")
      .flatMap((scope) => scope.split(" "))
      .map((scope) => scope.split(":"));
    const access = scopes.map(([type, name]) => ({ type, name, actions: grant(who, name) }));
    if (access.some(({ actions }) => !actions)) return response.writeHead(401).end();
    const now = Math.floor(Date.now() / 1000);
    const claims = { iss: "test", aud: form.get("service"), exp: now + 600, nbf: now - 60, jti: randomUUID(), access };
    const signed = `${encode({ typ: "JWT", alg: "ES256", x5c: [new X509Certificate(cert).raw.toString("base64")] })}.${encode(claims)}`;
    const signature = createSign("sha256").update(signed).sign({ key, dsaEncoding: "ieee-p1363" }, "base64url");
    response.end(JSON.stringify({ [request.method === "POST" ? "access_token" : "token"]: `${signed}.${signature}` }));
  });
  const rootcertbundle = join(writeFiles(tempFolder(), { ca: AUTHORITY.certificate }), "ca");
  return {
    ...server,
    auth: { token: { realm: `${server.url}/token`, service: "a registry", issuer: "test", rootcertbundle } },
  };
}

export async function skopeo(...words) {
  const home = tempFolder();
  const env = { HOME: home, XDG_RUNTIME_DIR: home, XDG_DATA_HOME: home };
  const result = await start(["skopeo", "--insecure-policy", "--tmpdir", home, ...words], { env }).done;
  expect(result).toMatchObject({ status: 0 });
  return result.stdout;
}
