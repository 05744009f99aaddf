// The inspecting proxy between real clients and real servers, with a stand-in for the rest of the supervisor.

import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import * as net from "node:net";
import * as tls from "node:tls";
import { expect, onTestFinished } from "vitest";
import { inspect } from "../../src/egress/http/inspect.ts";
import { Secrets } from "../../src/egress/secrets/secrets.ts";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { BoxCertificates } from "../../src/egress/tls/certificates.ts";
import { readPolicyData } from "../../src/policy/read/read.ts";
import { Rules } from "../../src/policy/rules.ts";
import { serve } from "../support/servers.ts";
import { bytesOf, listen } from "../support/streams.ts";

export const HOST = "api.example.test";
export const PROGRAM = "/usr/bin/curl";
export const FULL = { protocol: "rest", enforcement: "enforce", access: "full" };
export const READ_ONLY = { ...FULL, access: "read-only" };
export const PLACEHOLDER = "holdfast-secret-7Qx2";
/** It needs escaping wherever it goes. */
export const VALUE = 'sk-live/9f8+7e"6d&5c=4b';
export const SECRET = {
  names: ["API_KEY"],
  placeholder: PLACEHOLDER,
  value: VALUE,
  places: [{ host: HOST, ports: null, path: null }],
};
export const STARS = "*".repeat(VALUE.length);
export const BOX_AUTHORITY = createAuthority("box");
const SERVERS_AUTHORITY = createAuthority("servers");
export const certificates = new BoxCertificates(() => BOX_AUTHORITY, [SERVERS_AUTHORITY.certificate]);

/** By default it answers "ok" once it has the whole request, and keeps that in `requests`. */
export async function webServer(handler, { secure = false, name = HOST, authority = SERVERS_AUTHORITY } = {}) {
  const requests = [];
  const keep = async (request, response) => {
    const body = await bytesOf(request).catch(() => null);
    if (body === null) return;
    const { method, url, headers, rawHeaders, trailers } = request;
    requests.push({ method, url, headers, rawHeaders, trailers, body: body.toString() });
    response.end("ok");
  };
  const options = { maxHeaderSize: 128 * 1024, keepAliveTimeout: 0 };
  const server = secure ? https.createServer({ ...options, ...issue(authority, name) }) : http.createServer(options);
  server.maxHeadersCount = 0;
  server.on("request", handler ?? keep);
  return { ...(await serve(server)), requests };
}

/** Keeps every byte in `heard`, and calls `answer` with the socket at the end of each head. */
export async function rawServer(answer) {
  const raw = { heard: "" };
  const server = net.createServer((socket) => {
    socket.on("data", (chunk) => {
      raw.heard += chunk.toString("latin1");
      if (chunk.includes("HTTP/1.1\r\n")) answer(socket, chunk.toString("latin1"));
    });
  });
  return Object.assign(raw, await serve(server));
}

function passageFor(host, port, endpoint) {
  const entry = { endpoints: [{ host, port, ...endpoint }], binaries: [{ path: PROGRAM }] };
  const { policy, ...problems } = readPolicyData({ version: 1, network_policies: { the_api: entry } });
  expect(policy, JSON.stringify(problems)).toBeTruthy();
  return new Rules(policy.entries).judge({ host, port, programs: [{ path: PROGRAM, changed: false }] });
}

/** Each connection to `proxy.port` is a tunnel to `host` and `port`, which in truth leads to `upstream`. */
export async function openProxy(upstream, options = {}) {
  const { host = HOST, secure = false, port = secure ? 443 : 80, endpoint = FULL, isPublic = false } = options;
  const secrets = new Secrets(options.secrets ?? []);
  const { carry = (tunnel) => inspect(tunnel, { secrets, certificates }) } = options;
  let passage = endpoint && passageFor(host, port, endpoint);
  let ceiling = options.ceiling ? passageFor(HOST, port, options.ceiling) : null;
  const carriages = [];
  const proxy = { events: [], dialled: [] };
  const server = net.createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true }, (client) => {
    const dial = async () => {
      const socket = net.connect({ host: "127.0.0.1", port: upstream.port, allowHalfOpen: true });
      proxy.dialled.push(socket);
      await once(socket, "connect");
      return socket;
    };
    const tunnel = {
      host,
      port,
      program: PROGRAM,
      client,
      dial,
      isPublic: () => isPublic,
      ceiling: () => ceiling,
      wrappedIn() {},
      hold: options.hold ?? (() => true),
    };
    const record = (decision) => proxy.events.push(decision);
    carriages.push(carry({ ...tunnel, record, passage: () => passage ?? expect.unreachable() }));
  });
  Object.assign(proxy, await serve(server));

  const connect = (more = {}) => {
    const to = { host: "127.0.0.1", port: proxy.port, allowHalfOpen: true, noDelay: true };
    const socket = secure
      ? tls.connect({ ...to, servername: host, ca: BOX_AUTHORITY.certificate, ...more })
      : net.connect(to);
    onTestFinished(() => socket.destroy());
    return socket.on("error", () => {});
  };
  /** A request by Node's client, on a connection of its own. The caller ends it. */
  const request = (path, { headers, ...more } = {}) =>
    http.request({ path, createConnection: () => connect(), headers: { Host: host, ...headers }, ...more });

  return Object.assign(proxy, {
    connect,
    request,
    async fetch(path, { body, ...more } = {}) {
      const [response] = await once(request(path, more).end(body), "response");
      const text = (await bytesOf(response)).toString();
      const { statusCode: status, statusMessage, headers, trailers } = response;
      return { status, statusMessage, headers, trailers, text, json: () => JSON.parse(text) };
    },
    /** Sends those bytes and half-closes, and gives all that comes back. */
    async exchange(bytes) {
      return (await bytesOf(connect().end(bytes, "latin1"))).toString("latin1");
    },
    /** A connection that stays open, with what it has been sent so far. */
    converse(bytes) {
      const socket = connect();
      socket.write(bytes);
      return { socket, heard: listen(socket) };
    },
    setCeiling(next) {
      ceiling = passageFor(HOST, port, next);
      for (const carriage of carriages) carriage.reconsider();
    },
    setEndpoint(next) {
      passage = passageFor(host, port, next);
      for (const carriage of carriages) carriage.reconsider();
    },
  });
}

/** A request's head, with the right Host. */
export function head(line, ...headers) {
  return [`${line} HTTP/1.1`, `Host: ${HOST}`, ...headers, "", ""].join("\r\n");
}

export function statusesIn(text) {
  return [...text.matchAll(/HTTP\/1\.1 (\d{3}) /g)].map(([, status]) => Number(status));
}

/** The body of the refusal that ends a connection's text. */
export function refusalIn(text) {
  return JSON.parse(text.slice(text.lastIndexOf("\r\n\r\n")));
}

/** Writes until the connection takes no more, or up to `maxBytes`, and gives the number of bytes that it took. */
export async function floodUntilStalled(stream, block, maxBytes) {
  const STALLED_AFTER_POLLS = 20;
  let [written, seen, stillFor] = [0, 0, 0];
  const fill = () => {
    while (written < maxBytes) {
      written += block.length;
      if (!stream.write(block)) return void stream.once("drain", fill);
    }
  };
  fill();
  const poll = () => {
    [stillFor, seen] = [written === seen ? stillFor + 1 : 0, written];
    return stillFor;
  };
  await expect.poll(poll).toBeGreaterThan(STALLED_AFTER_POLLS);
  return written;
}
