// Real programs, with no proxy setting, through both ways of carrying a connection.
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import * as http2 from "node:http2";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { issue } from "../../src/egress/tls/authority.ts";
import { ROOT, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { freePort } from "../support/ports.js";
import { bytesOf, listen } from "../support/streams.ts";
import { built } from "./support/built.ts";
import { gitServer } from "./support/git-server.ts";
import * as world from "./support/world.ts";

const { FULL, HOST, openBox, openSite, policyFor, PYTHON, tcpServer, trustServers, webServer } = world;
const NAME = "api.public.test";

const mounted = (source, target = "/program") => [{ source, target, mode: "ro" }];

describe.each([
  ["spliced", {}],
  ["inspected", FULL],
])("%s", (manner, rules) => {
  async function secureSite(handler?, options = {}) {
    trustServers();
    const server = await webServer({ name: NAME, handler });
    const box = await openBox({ policy: policyFor({ host: NAME, port: server.port, ...rules }), ...options });
    return { server, box, url: `https://${NAME}:${server.port}` };
  }

  testWith("curl")("curl, over IPv4 and IPv6, sees the right authority", async () => {
    const { box, url } = await secureSite();
    expect([await box.curl("-4", url), await box.curl("-6", url)]).toEqual(["hello", "hello"]);
    expect(await box.curl("-v", url)).toMatch(manner === "spliced" ? /issuer: .*servers/ : /issuer: .*Holdfast box/);
    expect(await box.sh(`env -i ${world.CURL} -sS ${url}`)).toBe("hello");
    expect(await box.sh("env")).not.toMatch(/proxy/i);
  });

  test("Node's fetch and Python's urllib", async () => {
    const { box, url } = await secureSite();
    expect(await box.output(["node", "-e", `fetch("${url}").then((r) => r.text()).then(console.log)`])).toBe("hello");
    expect(await box.python(`import urllib.request as u; print(u.urlopen("${url}").read().decode())`)).toBe("hello");
  });

  testWith("go")("a static Go program, under a rain of signals", async () => {
    const { box, url } = await secureSite(undefined, { mounts: mounted(await built("client.go", "go")) });
    expect(await box.output(["/program", url])).toBe("map[hello:20]");
  });

  testWith("git")("git clones and pushes over HTTPS", async () => {
    const root = tempFolder();
    execFileSync("sh", ["-c", "git init -q --bare -b main r.git && git -C r.git config http.receivepack true"], {
      cwd: root,
    });
    const { box, url } = await secureSite(gitServer(root));
    const script = `set -e; git clone -q ${url}/r.git a 2>/dev/null; cd a; head -c 3000000 /dev/urandom > big; git add big
      git -c user.name=n -c user.email=e commit -qm one; git push -q origin HEAD:main
      git clone -q ${url}/r.git ../b; cmp big ../b/big; echo same`;
    expect(await box.sh(script)).toBe("same");
  });

  testWith("curl")("events stream as they come, and a large upload passes after 100-continue", async () => {
    let release: () => void;
    const { box, url } = await secureSite(async (request, response) => {
      if (request.method === "GET") {
        release = () => response.end("data: last\n\n");
        return void response.writeHead(200, { "content-type": "text/event-stream" }).write("data: first\n\n");
      }
      let bytes = 0;
      for await (const chunk of request) bytes += chunk.length;
      response.end(`${bytes} ${request.headers.expect}`);
    });
    const heard = listen((await box.exec(["curl", "-sN", url])).stdout);
    await heard.until("first");
    release();
    await heard.until("last");
    const size = manner === "inspected" ? 2 ** 30 : 2 ** 27;
    expect(await box.sh(`head -c ${size} /dev/zero | curl -sS -T - ${url}/up`)).toBe(`${size} 100-continue`);
  });

  test("a WebSocket", async () => {
    const mounts = mounted(join(ROOT, "node_modules/ws"), "/node_modules/ws");
    const { server, box, url } = await secureSite(undefined, { mounts });
    new WebSocketServer({ server: server.server }).on("connection", (link) =>
      link.on("message", (text) => link.send(`${text}!`)),
    );
    const code = `const link = new (require("/node_modules/ws"))("${url}");
      link.on("open", () => link.send("hi")).on("message", (text) => { console.log(String(text)); link.close(); });`;
    expect(await box.output(["node", "-e", code])).toBe("hi!");
  });
});

testWith("musl-gcc")("a static musl program, blocking or not, over either family", async () => {
  const { port } = await tcpServer();
  const mounts = mounted(await built("client.c", "musl-gcc"));
  const box = await openBox({ mounts, policy: policyFor({ host: "six.public.test", port }, ["/program"]) });
  for (const family of ["4", "6"]) {
    for (const waiting of ["block", "poll"]) {
      expect(await box.output(["/program", "six.public.test", `${port}`, family, waiting])).toBe("ping");
      expect(await box.output(["/program", NAME, `${port}`, family, waiting])).toBe("Permission denied");
    }
  }
});

test("an IPv6 socket reaches a mapped address, and sees it as its peer", async () => {
  const { port } = await tcpServer();
  const box = await openBox({ allow: [`${NAME}:${port}`] });
  const code = `import socket
address = "::ffff:" + socket.gethostbyname("${NAME}")
link = socket.socket(socket.AF_INET6); link.connect((address, ${port})); link.send(b"x")
print(link.recv(1).decode(), link.getpeername()[0] == address)`;
  expect(await box.python(code)).toBe("x True");
});

test("HTTP/2 and %2F pass where nothing is opened up", async () => {
  trustServers();
  const answer = (request, response) => response.end(`${request.httpVersion} ${request.url}`);
  const secure = await tcpServer(http2.createSecureServer(issue(world.SERVERS_AUTHORITY, NAME), answer));
  const plain = await tcpServer(http2.createServer(answer));
  const box = await openBox({ policy: policyFor({ host: NAME, ports: [secure.port, plain.port] }) });
  for (const url of [`https://${NAME}:${secure.port}`, `http://${NAME}:${plain.port}`]) {
    const code = `const session = require("http2").connect("${url}");
      session.request({ ":path": "/a%2Fb" }).on("end", () => session.close()).pipe(process.stdout)`;
    expect(await box.output(["node", "-e", code])).toBe("2.0 /a%2Fb");
  }
});

test("a server may speak first, each side may end its stream alone, and a reset stays a reset", async () => {
  const summing = await tcpServer((socket) => {
    const hash = createHash("sha256");
    socket.write("ready\n");
    socket.on("data", (chunk) => hash.update(chunk)).on("end", () => socket.end(hash.digest("hex")));
  });
  const resetting = await tcpServer((socket) => socket.on("data", () => socket.resetAndDestroy()));
  const box = await openBox({ allow: [`${HOST}:${summing.port}`, `${HOST}:${resetting.port}`] });
  const code = `import hashlib, os, socket
link = socket.create_connection(("${HOST}", ${summing.port})); reader = link.makefile()
print(reader.readline().strip()); data = os.urandom(20_000_000); link.sendall(data); link.shutdown(socket.SHUT_WR)
print(reader.read() == hashlib.sha256(data).hexdigest())`;
  expect(await box.python(code)).toBe("ready\nTrue");
  expect(await (await box.converse(HOST, resetting.port))("x")).toBe("ECONNRESET");
});

test("connect() gives the true error for a closed port and for a name with no address", async () => {
  const port = await freePort();
  const box = await openBox({ allow: [`${NAME}:${port}`, "nowhere.test"] });
  expect([await box.connect(NAME, port), await box.connect("nowhere.test", 80)]).toEqual([
    "ECONNREFUSED",
    "EHOSTUNREACH",
  ]);
  expect(await box.decisions()).toContainEqual(expect.objectContaining({ host: "nowhere.test", verdict: "error" }));
});

test("what a box sends just before it ends still arrives", async () => {
  const received = [];
  const { port } = await tcpServer(async (socket) => received.push((await bytesOf(socket)).length));
  const { runtime } = await openSite();
  const code = `import os, socket; socket.create_connection(("${HOST}", ${port})).sendall(b"x" * 3_000_000); os._exit(0)`;
  await runtime.run([PYTHON, "-c", code], { allow: [`${HOST}:${port}`], check: true });
  await runtime.close();
  await expect.poll(() => received).toEqual([3_000_000]);
});

test("npm installs through its preset, from the mirror that the host's npm is set to", async () => {
  trustServers();
  const folder = writeFiles(tempFolder(), {
    "package/package.json": '{"name":"tiny","version":"1.0.0"}',
    "package/index.js": "console.log(7)",
  });
  const tarball = execFileSync("tar", ["cz", "package"], { cwd: folder });
  const { port } = await webServer({
    name: NAME,
    handler({ url, headers }, response) {
      const version = { name: "tiny", version: "1.0.0", dist: { tarball: `https://${headers.host}/tiny.tgz` } };
      response.end(url.endsWith(".tgz") ? tarball : JSON.stringify({ name: "tiny", versions: { "1.0.0": version } }));
    },
  });
  world.setVariables({ npm_config_registry: `https://${NAME}:${port}/` });
  const box = await openBox({ presets: ["npm"] });
  expect(await box.sh("npm install --silent --no-audit tiny && node -r tiny -e 0")).toBe("7");
});

testWith("pip")("pip installs through its preset, from a mirror on the host's localhost", async () => {
  const wheel = "tiny-1.0-py3-none-any.whl";
  const folder = writeFiles(tempFolder(), {
    "tiny.py": "print(7)",
    "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.0.dist-info/RECORD": "",
  });
  execFileSync(PYTHON, ["-m", "zipfile", "-c", wheel, "tiny.py", "tiny-1.0.dist-info"], { cwd: folder });
  const { port } = await webServer({
    handler: ({ url }, response) =>
      response
        .setHeader("content-type", "text/html")
        .end(url.endsWith(".whl") ? fs.readFileSync(join(folder, wheel)) : `<a href="/${wheel}">${wheel}</a>`),
  });
  world.setVariables({ PIP_INDEX_URL: `http://localhost:${port}/simple/` });
  const box = await openBox({ presets: ["pip"] });
  const install = `${PYTHON} -m pip install -q --disable-pip-version-check -t lib tiny 2>/dev/null`;
  expect(await box.sh(`${install} && ${PYTHON} lib/tiny.py`)).toBe("7");
});

testWith("apt-get")("apt reads its mirror's index through its preset, and not without", async () => {
  const index = "Package: tiny\nVersion: 1.0\nArchitecture: all\nFilename: tiny.deb\nSize: 1\n";
  const { port } = await webServer({
    handler: ({ url }, response) => (url.endsWith("/Packages") ? response.end(index) : response.writeHead(404).end()),
  });
  const source = `deb [trusted=yes] http://${HOST}:${port}/debian ./`;
  const folder = writeFiles(tempFolder(), { "sources.list": `${source}\n` });
  writeFiles(folder, { "apt.conf": `Dir::Etc "${folder}";\nDir::Cache "${folder}";\n` });
  world.setVariables({ APT_CONFIG: join(folder, "apt.conf") });
  const own = "-o Dir=$PWD -o Dir::Etc=. -o Dir::State=. -o Dir::Cache=. -o Acquire::Retries=0";
  const update = `echo '${source}' >sources.list; mkdir -p lists/partial; apt-get ${own} update >/dev/null 2>&1`;
  const names = `${update}; apt-cache ${own} pkgnames tiny 2>/dev/null`;
  expect(await (await openBox({ presets: ["apt"] })).sh(names)).toBe("tiny");
  expect(await (await openBox({})).sh(names)).toBe("");
});

test("a program that has ended its side can tell a whole answer from one that was cut", async () => {
  const answering = (finish) =>
    tcpServer((socket) => socket.resume().on("end", () => socket.write("some", () => finish(socket))));
  let cut: () => void;
  const [whole, broken] = [
    await answering((socket) => socket.end()),
    await answering((socket) => (cut = () => socket.resetAndDestroy())),
  ];
  const box = await openBox({ allow: [whole, broken].map(({ port }) => `${HOST}:${port}`) });
  const code = `import socket, sys
link = socket.create_connection(("${HOST}", int(sys.argv[1]))); link.shutdown(socket.SHUT_WR)
try: print(link.recv(9), flush=True); print(link.recv(9))
except ConnectionResetError: print("reset")`;
  expect(await box.python(code, whole.port)).toBe("b'some'\nb''");
  const heard = listen((await box.exec([PYTHON, "-c", code, `${broken.port}`])).stdout);
  await heard.until("some");
  cut();
  await heard.until("b'some'\nreset");
});

test.each([[{}], [FULL]])(
  "a large answer reaches a slow program that has ended its side, whole (%j)",
  async (rules) => {
    trustServers();
    const body = randomBytes(30_000_000);
    const server = await webServer({ name: NAME, handler: (_request, response) => response.end(body) });
    server.server.httpAllowHalfOpen = server.server.allowHalfOpen = true;
    const box = await openBox({ policy: policyFor({ host: NAME, port: server.port, ...rules }) });
    const code = `const link = require("tls").connect({ host: "${NAME}", servername: "${NAME}", port: ${server.port}, allowHalfOpen: true }, async () => {
      const chunks = [];
      link.end("GET / HTTP/1.1\\r\\nHost: ${NAME}:${server.port}\\r\\n\\r\\n");
      for await (const chunk of link) await new Promise((resolve) => setImmediate(resolve, chunks.push(chunk)));
      console.log(require("crypto").createHash("sha256").update(Buffer.concat(chunks).subarray(-${body.length})).digest("hex"));
    })`;
    expect(await box.output(["node", "-e", code])).toBe(createHash("sha256").update(body).digest("hex"));
  },
);
