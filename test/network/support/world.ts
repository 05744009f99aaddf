// Servers, policies and clients for the tests of a box's network. They run in the namespace that enter.sh makes.

import * as fs from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { onTestFinished, vi } from "vitest";
import { createAuthority, issue } from "../../../src/egress/tls/authority.ts";
import { Runtime } from "../../../src/index.ts";
import { processesWith, tempFolder, tempHome } from "../../support/machine.ts";
import { serve } from "../../support/servers.ts";
import { listen } from "../../support/streams.ts";

export const HOST = "host.holdfast.internal";
export const PUBLIC_ADDRESS = "192.31.196.1";
export const [MODELS_ADDRESS, GITHUB_ADDRESS] = ["192.31.196.2", "192.31.196.3"];
export const PYTHON = "/usr/bin/python3";
export const CURL = "/usr/bin/curl";
export const FULL = { protocol: "rest", enforcement: "enforce", access: "full" };
export const READ_ONLY = { ...FULL, access: "read-only" };
export const SERVERS_AUTHORITY = createAuthority("The tests' servers");

export function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** As a company's machines do with the company's authority. Returns its file. */
export function trustServers() {
  const path = join(tempFolder(), "servers.pem");
  fs.writeFileSync(path, SERVERS_AUTHORITY.certificate);
  setVariables({ NODE_EXTRA_CA_CERTS: path });
  return path;
}

/** On every address, unless told. By default it echoes. */
export function tcpServer(onSocket = (socket) => socket.pipe(socket), host = "::") {
  return serve(onSocket, host);
}

/** With `name` it speaks TLS. It keeps the requests, and by default answers "hello". */
export async function webServer({ name, port, handler = (_request, response) => response.end("hello") } = {}) {
  const requests = [];
  const server = name ? https.createServer(issue(SERVERS_AUTHORITY, name)) : http.createServer();
  server.on("request", (request, response) => {
    requests.push({ method: request.method, url: request.url, headers: request.headers });
    handler(request, response);
  });
  return { ...(await serve(server, "::", port)), requests };
}

/** Port 443 of one of name-server.js's addresses, under whatever name it is called by. It keeps the requests. */
export async function siteServer(address, handler) {
  const requests = [];
  const SNICallback = (name, done) => done(null, createSecureContext(issue(SERVERS_AUTHORITY, name)));
  const server = https.createServer({ SNICallback }, (request, response) => {
    requests.push({ method: request.method, url: request.url, headers: request.headers });
    handler(request, response);
  });
  return { ...(await serve(server, address, 443)), requests };
}

/** One entry, "the_api". */
export function policyFor(endpoints, programs = ["/**"], more = {}) {
  const entry = { endpoints: [endpoints].flat(), binaries: programs.map((path) => ({ path })) };
  return { version: 1, network_policies: { the_api: entry }, ...more };
}

export function policyFile(policy) {
  const path = join(tempFolder(), "policy.yaml");
  fs.writeFileSync(path, typeof policy === "string" ? policy : JSON.stringify(policy, null, 2));
  return path;
}

export async function openSite(home = tempHome()) {
  const warnings = [];
  const runtime = await Runtime.open({ home, onWarning: (message) => warnings.push(message) });
  onTestFinished(() => runtime.close());
  return { home, runtime, warnings };
}

/** A box that is up, with what the tests ask of one. */
export async function openBox(options, site?) {
  const { runtime, ...rest } = site ?? (await openSite());
  const box = await runtime.create(options);
  await box.start();
  const output = async (argv) => {
    const { stdout, stderr } = await box.run(argv);
    return (stdout + stderr).trim();
  };
  const python = (code, ...args) => output([PYTHON, "-c", code, ...args.map(String)]);
  return Object.assign(box, rest, {
    runtime,
    output,
    python,
    sh: (script) => output(["sh", "-c", script]),
    curl: (...args) => output([CURL, "-sS", ...args]),
    /** "connected", or the name of the error. */
    connect: (host, port) => python(CONNECT, host, port),
    async decisions() {
      const events = [];
      for await (const event of box.events({ follow: false })) events.push(event);
      return events;
    },
    converse: (host, port) => converse(box, host, port),
  });
}

/** A connection to an echo server, which stays open between calls of what this gives. */
export async function converse(box, host, port) {
  const process = await box.exec([PYTHON, "-uc", CONVERSE, host, String(port)], { stdin: true });
  const heard = listen(process.stdout);
  await heard.until(/^open\n/);
  const say = async (word) => {
    heard.text = "";
    process.stdin.write(`${word}\n`);
    await heard.until(/\n/);
    return heard.text.trim();
  };
  return Object.assign(say, { hangUp: () => process.stdin.end() });
}

export const CONNECT = `
import errno, socket, sys
try:
    socket.create_connection((sys.argv[1], int(sys.argv[2])))
    print("connected")
except OSError as error:
    print(errno.errorcode.get(error.errno, error))`;

const CONVERSE = `
import errno, socket, sys
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
print("open")
for line in sys.stdin:
    try:
        link.sendall(line.encode())
        print(link.recv(100).decode().strip() or "EOF")
    except OSError as error:
        print(errno.errorcode[error.errno])`;

export function supervisorsOf(home) {
  return processesWith(home).filter((pid) => processesWith(SUPERVISOR).includes(pid));
}

const SUPERVISOR = join(import.meta.dirname, "../../../entry/supervisor.cjs");

export function namesLookedUp() {
  return fs.readFileSync(process.env.HOLDFAST_TEST_QUERIES, "utf8").split("\n");
}
