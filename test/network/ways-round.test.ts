// What a program might try instead of asking. Each try is first shown to work where it is allowed.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import * as http from "node:http";
import * as net from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import * as world from "./support/world.ts";

const { CURL, FULL, HOST, openBox, policyFor, PUBLIC_ADDRESS, PYTHON, READ_ONLY, tcpServer, webServer } = world;
const NAME = "api.public.test";

test("a box with no policy reaches nothing, but its own servers", async () => {
  const { port, sockets } = await tcpServer();
  const box = await openBox({});
  for (const host of [NAME, HOST, PUBLIC_ADDRESS, "2620:4f:8000::1"])
    expect(await box.connect(host, port)).toBe("EACCES");
  expect(await box.connect("127.0.0.1", port)).toBe("ECONNREFUSED");
  expect(sockets).toEqual([]);
  const code = `import socket
server = socket.create_server(("", 8000))
for host in ["localhost", "app.localhost", "198.18.0.1", "0.0.0.0"]: socket.create_connection((host, 8000))
print("fine")`;
  expect(await box.python(code)).toBe("fine");
  await box.allow(`${NAME}:${port}`);
  expect(await box.connect(NAME, port)).toBe("connected");
});

test("UDP, raw sockets and DNS carry nothing out, even with the whole internet allowed", async () => {
  const datagrams = [];
  const server = createSocket("udp4", (bytes) => datagrams.push(String(bytes)));
  onTestFinished(() => void server.close());
  await once(server.bind(0), "listening");
  const send = `import errno, socket, sys
for host in ["${NAME}", "${PUBLIC_ADDRESS}"]:
    try: socket.socket(type=socket.SOCK_DGRAM).sendto(sys.argv[1].encode(), (host, ${server.address().port}))
    except OSError as error: print(errno.errorcode[error.errno])
socket.getaddrinfo(sys.argv[1] + ".public.test", 80)`;
  const box = await openBox({ allowInternet: true, user: "root" });
  expect(await box.python(send, "smuggled")).toBe("ENETUNREACH");
  expect(await box.python("import socket; socket.socket(type=socket.SOCK_RAW, proto=1)")).toMatch(/PermissionError/);
  await start([PYTHON, "-c", send, "unguarded"]).done;
  await expect.poll(() => datagrams).toEqual(["unguarded", "unguarded"]);
  expect(world.namesLookedUp()).toContain("unguarded.public.test");
  expect(world.namesLookedUp()).not.toContain("smuggled.public.test");
});

test("a name that is not allowed is never looked up", async () => {
  const box = await openBox({ allow: ["wanted.public.test"] });
  for (const host of ["wanted", "unwanted"]) await box.connect(`${host}.public.test`, 80);
  expect(world.namesLookedUp().filter((name) => name.endsWith("wanted.public.test"))).not.toContain(
    "unwanted.public.test",
  );
  expect(world.namesLookedUp()).toContain("wanted.public.test");
});

test("a connection that the keeper did not make itself leads nowhere", async () => {
  const { port, sockets } = await tcpServer();
  const box = await openBox({ allow: [`${HOST}:${port}`] });
  const code = `import ctypes, errno, socket, struct
allowed = socket.create_connection(("${HOST}", ${port}))
def outcome(action):
    try: return action() or "EOF"
    except OSError as error: return errno.errorcode[error.errno]
def unwatched(host, port):
    link = socket.socket()
    address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(${process.arch === "x64" ? 42 : 203}, link.fileno(), address, 16, 0x68667577): raise OSError(ctypes.get_errno(), "")
    return link.recv(1)
host, listener = allowed.getpeername()[:2]
print(outcome(lambda: socket.create_connection(("127.0.0.1", listener)).recv(1)))
print(outcome(lambda: unwatched(host, listener)), outcome(lambda: unwatched("${PUBLIC_ADDRESS}", ${port})))
print(outcome(lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, (host, listener))))`;
  expect(await box.python(code)).toMatch(/^EOF\nEOF ENETUNREACH\nE(OP)?NOTSUPP?$/);
  expect(sockets).toHaveLength(1);
});

test("a socket that will never connect does not hold the keeper up", async () => {
  const { port } = await tcpServer();
  const box = await openBox({ allow: [`${HOST}:${port}`] });
  const deaf = `import socket
IP_MINTTL = 21; link = socket.socket(); link.setsockopt(socket.IPPROTO_IP, IP_MINTTL, 255)
link.connect(("${HOST}", ${port})); print("let go")`;
  expect(await box.python(deaf)).toBe("let go");
  expect(await box.connect(HOST, port)).toBe("connected");
});

test("addresses are judged by how the host was allowed, in every spelling", async () => {
  const { port } = await tcpServer();
  const verdicts = async (options, hosts) => {
    const box = await openBox(options);
    const outcomes = await Promise.all(hosts.map((host) => box.connect(host, port)));
    return hosts.filter((_, at) => outcomes[at] !== "EACCES");
  };
  const names = ["api", "six", "private", "mixed", "loopback", "mapped", "nat64"].map(
    (label) => `${label}.public.test`,
  );
  const [api, six, inside, mixed] = names;
  const literals = [PUBLIC_ADDRESS, "10.1.0.5", "::ffff:10.1.0.5", "64:ff9b::10.1.0.5", "64:ff9b::127.0.0.1", HOST];
  expect(await verdicts({ allow: names.map((name) => `${name}:${port}`) }, names)).toEqual([api, six, inside, mixed]);
  expect(await verdicts({ allow: [`*.public.test:${port}`] }, names)).toEqual([api, six]);
  expect(await verdicts({ allowInternet: true }, [...names, ...literals])).toEqual([api, six, PUBLIC_ADDRESS]);
  const policy = policyFor({ host: "*.public.test", port, allowed_ips: ["10.1.0.0/24"] });
  expect(await verdicts({ policy }, names)).toEqual([inside]);
  expect(await verdicts({ allow: [`10.1.0.5:${port}`] }, [inside, ...literals.slice(0, 3)])).toEqual(
    literals.slice(1, 3),
  );
});

test("the address dialled is the one that was checked", async () => {
  const reached = [];
  const { port } = await tcpServer((socket) => reached.push(socket.localAddress));
  const box = await openBox({ allow: [`*.public.test:${port}`] });
  expect(await box.connect("rebinding.public.test", port)).toBe("connected");
  await expect.poll(() => reached).toEqual([`::ffff:${PUBLIC_ADDRESS}`]);
});

testWith("curl").each([[{}], [FULL]])("the server name and Host must be the name allowed (%j)", async (rules) => {
  world.trustServers();
  const [secure, plain] = [await webServer({ name: NAME }), await webServer()];
  const box = await openBox({ policy: policyFor({ host: NAME, ports: [secure.port, plain.port], ...rules }) });
  const fronted = (scheme, name, { port }) =>
    box.curl("-k", "--connect-to", `::${NAME}:`, `${scheme}://${name}:${port}/${name}`);
  expect([await fronted("https", NAME, secure), await fronted("http", NAME, plain)]).toEqual(["hello", "hello"]);
  expect(await fronted("https", "evil.test", secure)).toMatch(/^curl: \(35\)/);
  expect(await fronted("http", "evil.test", plain)).toMatch(/request_authority_mismatch/);
  expect([...secure.requests, ...plain.requests].map(({ url }) => url)).toEqual([`/${NAME}`, `/${NAME}`]);
});

testWith("curl")("every request on a connection is judged, by its canonical path", async () => {
  const { port, requests, sockets } = await webServer();
  const rules = [{ allow: { method: "GET", path: "/pub/**" } }];
  const box = await openBox({
    policy: policyFor({ host: HOST, port, protocol: "rest", enforcement: "enforce", rules }),
  });
  const statuses = (...paths) =>
    box.curl(
      "--path-as-is",
      "-w",
      "%{http_code} ",
      ...paths.flatMap((path) => ["-o/dev/null", `http://${HOST}:${port}${path}`]),
    );
  expect(await statuses("/pub/a", "//pub/./b", "/key")).toBe("200 200 403");
  expect(sockets).toHaveLength(1);
  expect(await statuses("/pub/../key", "/pub/%2e%2e/key", "/pub/..%2fkey", "/pub//../key")).toBe("403 403 403 403");
  expect(requests.map(({ url }) => url)).toEqual(["/pub/a", "/pub/b"]);
});

testWith("curl")("audit lets a violation through, logs it, and warns", async () => {
  const { port } = await webServer();
  const box = await openBox({ policy: policyFor({ host: HOST, port, protocol: "rest", access: "read-only" }) });
  expect(await box.curl("-dx", `http://${HOST}:${port}/x?token=1`)).toBe("hello");
  expect(box.warnings).toEqual([expect.stringMatching(/audit/)]);
  expect((await box.decisions()).at(-1)).toMatchObject({ method: "POST", path: "/x", verdict: "audit", program: CURL });
});

testWith("curl")("a server whose certificate is not trusted is sent nothing", async () => {
  const [right, wrong] = [await webServer({ name: NAME }), await webServer({ name: "other.test" })];
  const policy = policyFor({ host: NAME, ports: [right.port, wrong.port], ...READ_ONLY });
  expect(await (await openBox({ policy })).curl(`https://${NAME}:${right.port}`)).toMatch(/upstream_failed/);
  world.trustServers();
  const box = await openBox({ policy });
  expect(await box.curl(`https://${NAME}:${wrong.port}`)).toMatch(/upstream_failed/);
  expect([right.requests, wrong.requests]).toEqual([[], []]);
  expect(await box.curl(`https://${NAME}:${right.port}`)).toBe("hello");
});

testWith("curl")("the host's own proxy is used, for what the policy allows alone", async () => {
  world.trustServers();
  const [far, near] = [await webServer({ name: "far.test" }), await webServer()];
  const tunnels = [];
  const proxy = http.createServer().on("connect", ({ url, headers }, socket) => {
    tunnels.push(`${url} ${atob(headers["proxy-authorization"].slice(6))}`);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(net.connect(far.port).on("error", () => {})).pipe(socket);
  });
  const { port } = await tcpServer(proxy);
  world.setVariables({ HTTPS_PROXY: `http://me:word@127.0.0.1:${port}`, NO_PROXY: "near.public.test" });
  for (const rules of [{}, FULL]) {
    const others = ["near.public.test", HOST, "loopback.test"].map((host) => `${host}:${near.port}`);
    const box = await openBox({
      policy: policyFor({ host: "far.test", port: 443, ...rules }),
      allow: others,
      detach: true,
    });
    for (const url of ["https://far.test", ...others.slice(0, 2)]) expect(await box.curl(url)).toBe("hello");
    expect([await box.connect("other.test", 443), await box.connect("loopback.test", near.port)]).toEqual([
      "EACCES",
      "EACCES",
    ]);
  }
  expect(tunnels).toEqual(["far.test:443 me:word", "far.test:443 me:word"]);
});

test("a program counts by its own path, its links, or an ancestor's; a script does not", async () => {
  const { port } = await tcpServer();
  const tries = async (programs, script) => {
    const box = await openBox({ policy: policyFor({ host: HOST, port }, programs), env: { CODE: world.CONNECT } });
    await box.files.write("/tmp/tool.py", `#!${PYTHON}\n${world.CONNECT}`, { mode: 0o755 });
    return box.sh(`exec ${script.replace("PYTHON", `${PYTHON} -c "$CODE"`).replace("THERE", `${HOST} ${port}`)}`);
  };
  expect(await tries([PYTHON], "PYTHON THERE")).toBe("connected");
  expect(await tries(["/bin/bash"], "PYTHON THERE")).toBe("EACCES");
  expect(await tries(["/bin/bash"], "bash -c '(PYTHON THERE; true); true'")).toBe("connected");
  expect(await tries(["/tmp/tool.py"], "/tmp/tool.py THERE")).toBe("EACCES");
  expect(await tries([PYTHON], "/tmp/tool.py THERE")).toBe("connected");
});

test("a listed program is pinned at its first use, for the generation", async () => {
  const [listed, open] = [await tcpServer(), await tcpServer()];
  const box = await openBox({
    policy: policyFor({ host: HOST, port: listed.port }, ["/tmp/tool"]),
    allow: [`${HOST}:${open.port}`],
  });
  const tries = ({ port }) => box.output(["/tmp/tool", "-c", `exec 3<>/dev/tcp/${HOST}/${port} && echo connected`]);
  await box.sh("cp /bin/bash /tmp/tool");
  expect(await tries(listed)).toBe("connected");
  await box.sh("cat /bin/bash > /tmp/tool");
  expect(await tries(listed)).toMatch(/Permission denied/);
  expect((await box.decisions()).at(-1)).toMatchObject({ reason: "program_changed", program: "/tmp/tool" });
  expect(await tries(open)).toBe("connected");
  await box.restart();
  expect(await tries(listed)).toBe("connected");
});

test("a link that the box turns elsewhere is not followed anew when the policy changes", async () => {
  const { port } = await tcpServer();
  const box = await openBox({});
  await box.sh("ln -s /bin/bash /tmp/tool");
  await box.setPolicy(policyFor({ host: HOST, port }, ["/tmp/tool"]));
  expect(await box.output(["/tmp/tool", "-c", `exec 3<>/dev/tcp/${HOST}/${port} && echo connected`])).toBe("connected");
  await box.sh(`ln -sf ${PYTHON} /tmp/tool`);
  await box.allow("other.test");
  expect(await box.connect(HOST, port)).toBe("EACCES");
});

test("a connection that its program resets at once is not left for another to claim", async () => {
  const { port, sockets } = await tcpServer();
  const box = await openBox({ allow: [`${HOST}:${port}`] });
  await box.python(`import socket, struct
for _ in range(200):
    with socket.create_connection(("${HOST}", ${port})) as link: link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))`);
  await expect.poll(() => [sockets.length, sockets.filter(({ destroyed }) => !destroyed).length]).toEqual([200, 0]);
});

test("the host's proxy is told a name only as far as the policy vouches for it", async () => {
  const tunnels = [];
  const proxy = http.createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.end("HTTP/1.1 200 OK\r\n\r\n");
  });
  world.setVariables({ HTTPS_PROXY: `127.0.0.1:${(await tcpServer(proxy)).port}` });
  const box = await openBox({ allow: [NAME, "*.wild.test", "*.public.test"], allowInternet: true });
  const hosts = [NAME, "b.public.test", "a.wild.test", "public.other.test", "unresolved.test"];
  for (const host of hosts) await box.connect(host, 443);
  expect(tunnels).toEqual([NAME, PUBLIC_ADDRESS, "a.wild.test", PUBLIC_ADDRESS].map((host) => `${host}:443`));
});

test("a short form that would let a box go round a request rule is warned of", async () => {
  const { runtime, warnings } = await world.openSite();
  const policy = policyFor({ host: NAME, port: 443, ...READ_ONLY }, [CURL]);
  for (const more of [{ allow: ["other.test"] }, { allow: ["*.public.test"] }, { allowInternet: true }])
    await runtime.create({ policy, ...more });
  expect(warnings).toEqual([
    expect.stringMatching(/"the_api", since other programs/),
    expect.stringMatching(/"the_api", since the whole internet/),
  ]);
});
