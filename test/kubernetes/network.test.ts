// What a box in a Pod can reach, and what can reach it.
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import * as net from "node:net";
import * as tls from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { output } from "../gateway/rig.ts";
import {
  CURL,
  PYTHON,
  policyFor,
  READ_ONLY,
  SERVERS_AUTHORITY,
  tcpServer,
  webServer,
} from "../network/support/world.ts";
import { failureOf, listen } from "../support/streams.ts";
import { compiled } from "../vm/rig.ts";
import { create, execIn, NODE_ADDRESS, PUBLIC_ADDRESS, pidOf } from "./cluster/client.js";
import { eventually, openBox, sharedRelease } from "./rig.ts";

const NAME = "api.public.test";

// As an operator would have boxes trust a company's own servers.
const openAnyOrg = sharedRelease(() => ({
  async prepare(namespace) {
    await create(namespace, "configmaps", { metadata: { name: "ca" }, data: { pem: SERVERS_AUTHORITY.certificate } });
    const gateway = {
      extraEnv: [{ name: "NODE_EXTRA_CA_CERTS", value: "/etc/company/pem" }],
      extraVolumes: [{ name: "ca", configMap: { name: "ca" } }],
      extraVolumeMounts: [{ name: "ca", mountPath: "/etc/company" }],
    };
    return { gateway, networkPolicy: { internalRanges: [PUBLIC_ADDRESS] } };
  },
}));
const openOrg = (settings = { open_ranges: [PUBLIC_ADDRESS] }) => openAnyOrg(settings);

test("a policy decides by host, port and program, for any user, and each verdict is recorded", async () => {
  const [{ ada }, allowed, denied] = await Promise.all([openOrg(), tcpServer(), tcpServer()]);
  const endpoints = [NAME, PUBLIC_ADDRESS].map((host) => ({ host, port: allowed.port }));
  const box = await openBox(ada, { cwd: "/", policy: policyFor(endpoints, ["/usr/bin/python3*"]) });
  for (const user of ["root", "nobody"]) {
    expect(await box.connect(NAME, allowed.port, { user })).toBe("connected");
    expect(await box.connect(PUBLIC_ADDRESS, allowed.port, { user })).toBe("connected");
    expect(await box.connect(NAME, denied.port, { user })).toBe("EACCES");
    expect(await box.sh(`bash -c 'echo > /dev/tcp/${NAME}/${allowed.port}'`, { user })).toMatch("Permission denied");
  }
  const verdicts = async () => {
    const seen = [];
    for await (const { verdict, program } of box.events({ follow: false })) seen.push(`${verdict} ${program}`);
    return seen.map((text) => text.replace(/\/.*\/|3\.\d+/g, ""));
  };
  const round = ["allow python", "allow python", "deny python", "deny bash"];
  await eventually(verdicts).toEqual([...round, ...round]);
  expect(denied.sockets).toEqual([]);

  const say = await box.converse(NAME, allowed.port);
  expect(await say("before")).toBe("before");
  await box.setPolicy({ version: 1 });
  expect(await say("after")).toMatch(/ECONNRESET|EPIPE/);
});

test("an address of the cluster's own is closed to an org, though it passes for public", async () => {
  const [{ ada, admin }, { port }] = await Promise.all([openOrg({ open_ranges: [] }), tcpServer()]);
  const box = await openBox(ada, { allow: [`${PUBLIC_ADDRESS}:${port}`] });
  expect(await box.connect(PUBLIC_ADDRESS, port)).toBe("EACCES");
  await admin.call("orgs.update", { open_ranges: [PUBLIC_ADDRESS] });
  expect(await box.connect(PUBLIC_ADDRESS, port)).toBe("connected");
});

test("requests are inspected and secrets put in, over the door", async () => {
  const [{ ada }, { port, requests }] = await Promise.all([openOrg(), webServer({ name: NAME })]);
  const secrets = [{ name: "KEY", value: "the-real-value", hosts: [`${NAME}:${port}`] }];
  const box = await openBox(ada, { policy: policyFor({ host: NAME, port, ...READ_ONLY }, [CURL]), secrets });
  const curl = (flags) => box.sh(`curl -sS ${flags} -H "authorization: $KEY" https://${NAME}:${port}/`);
  expect(await box.sh("echo $KEY")).not.toContain("the-real-value");
  expect(await curl("")).toBe("hello");
  expect(await curl("-X POST -o /dev/null -w '%{http_code}'")).toBe("403");
  expect(requests).toMatchObject([{ method: "GET", headers: { authorization: "the-real-value" } }]);
});

test("each side of a connection ends by itself, and one that is cut is never taken for whole", async () => {
  const data = randomBytes(3_000_000);
  const answersAtEnd = (socket) => socket.resume().on("end", () => socket.end(data));
  const heard = [];
  const endsFirst = (socket) => socket.end("bye").on("data", (chunk) => heard.push(String(chunk)));
  const cuts = (socket) => socket.once("data", () => socket.write("half", () => socket.resetAndDestroy()));
  const [{ ada }, ...servers] = await Promise.all([
    openOrg(),
    ...[answersAtEnd, endsFirst, cuts].map((each) => tcpServer(each)),
  ]);
  const box = await openBox(ada, { allow: servers.map(({ port }) => `${NAME}:${port}`) });
  const talk = ({ port }, script) =>
    box.python(
      `import socket\nlink = socket.create_connection(("${NAME}", ${port}))\nread = link.makefile("rb").read\n${script}`,
    );
  expect(await talk(servers[0], "link.shutdown(socket.SHUT_WR); print(len(read()))")).toBe(`${data.length}`);
  expect(await talk(servers[1], "print(read().decode()); link.sendall(b'still here')")).toBe("bye");
  await eventually(() => heard).toEqual(["still here"]);
  const tenCuts = `for _ in range(10):
    link = socket.create_connection(("${NAME}", ${servers[2].port})); link.sendall(b"go")
    try: link.makefile("rb").read(); print("whole")
    except ConnectionResetError: print("cut")`;
  expect(await talk(servers[2], tenCuts)).toBe(Array(10).fill("cut").join("\n"));
});

const USUAL_WAYS = `
import os, select, socket, sys, threading
remote = (sys.argv[1], int(sys.argv[2]))
def echoes(link): link.setblocking(True); link.sendall(b"x"); return link.recv(1) == b"x"

early = socket.socket(); early.setblocking(False); early.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
watcher = select.epoll(); watcher.register(early, select.EPOLLIN)
early.connect_ex(remote); select.select([], [early], []); early.send(b"x")
print("watched", [event for _, event in watcher.poll(30)] == [select.EPOLLIN], early.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
print("bound", echoes(socket.create_connection(remote, source_address=("0.0.0.0", 0))))

with socket.socket() as probe: probe.bind(("127.0.0.1", 0)); port = probe.getsockname()[1]
for _ in range(2):
    with socket.socket() as server: server.bind(("0.0.0.0", port)); server.listen()
server = socket.create_server(("", port))
for host in ["localhost", socket.gethostname()]:
    socket.create_connection((host, port)).close()
    print("closed", server.accept()[0].recv(1) == b"")

unused = [socket.socket().close() for _ in range(5000)]
results = []
threads = [threading.Thread(target=lambda: results.append(echoes(socket.create_connection(remote)))) for _ in range(30)]
[thread.start() for thread in threads]; [thread.join() for thread in threads]
print("together", results.count(True))`;

test("sockets that the keeper makes behave as a program's own, and every resolver finds a name", async () => {
  const [{ ada }, { port }] = await Promise.all([openOrg(), tcpServer()]);
  const box = await openBox(ada, { allow: [`${NAME}:${port}`] });
  expect(await box.python(USUAL_WAYS, NAME, port)).toBe(
    "watched True 1\nbound True\nclosed True\nclosed True\ntogether 30",
  );

  await box.files.write("/tmp/lookup", compiled("../kubernetes/lookup.c"), { mode: 0o755 });
  const byCares = `dns.resolve4("${NAME}", (error, found) => console.log(error ?? found[0]))`;
  const found = await box.sh(`getent hosts ${NAME} | cut -d' ' -f1; /tmp/lookup ${NAME}; node -e '${byCares}'`);
  expect(found).toMatch(/^(198\.18\.\d+\.\d+)\n\1\n\1$/);
});

// None of these is stopped for a verdict, or each is made to seem harmless while it is.
const WAYS_ROUND = `
import ctypes, socket, struct, sys
node = (sys.argv[1], int(sys.argv[2]))
libc, device = ctypes.CDLL(None), socket.if_nametoindex("eth0")
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", node[1], socket.inet_aton(node[0]))
def tcp(): link = socket.socket(); link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 1, 0)); return link
def udp(): return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
def long_address(link): assert libc.connect(link.fileno(), address.ljust(110, b"\\0"), 110) == 0
def rebound(link): link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0"); long_address(link)
def disconnected(link): libc.connect(link.fileno(), bytes(16), 16); link.sendto(b"x", node)
ways = {
    "long address": lambda: long_address(tcp()),
    "rebound": lambda: rebound(tcp()),
    "fast open": lambda: tcp().sendto(b"x", socket.MSG_FASTOPEN, node),
    "mapped": lambda: socket.socket(socket.AF_INET6).connect(("::ffff:" + node[0], node[1])),
    "datagram": lambda: udp().sendto(b"x", node),
    "named device": lambda: udp().sendmsg([b"x"], [(socket.IPPROTO_IP, 8, struct.pack("i8x", device))], 0, node),
    "disconnected": lambda: disconnected(udp()),
}
for name, way in ways.items():
    try: way(); print(name)
    except (OSError, AssertionError): pass`;

test("a box cannot reach its own node, which NetworkPolicy allows, nor be reached from it", async () => {
  const [{ ada, release }, { port, sockets }] = await Promise.all([openOrg(), tcpServer()]);
  const datagrams = [];
  const listener = createSocket("udp4", (message) => datagrams.push(message)).bind(port);
  onTestFinished(() => void listener.close());
  const box = await openBox(ada);
  const pod = await release.podOf(box);
  const command = [PYTHON, "-c", WAYS_ROUND, NODE_ADDRESS, `${port}`];

  expect(await box.run(command)).toMatchObject({ exitCode: 0, stdout: "" });
  expect(await box.connect(NODE_ADDRESS, port)).toBe("EACCES");
  // The same container, with the same rights, but outside the keeper.
  expect((await execIn(pod, "box", command)).stdout.split("\n")).toHaveLength(8);
  await eventually(() => [sockets.length, datagrams.length]).toEqual([4, 3]);

  const server = (port) => [
    "node",
    "-e",
    `net.createServer((c) => c.end("in")).listen(${port}, () => console.log("up"))`,
  ];
  const knock = (port) => once(net.connect(port, pod.status.podIP), "data").then(String, ({ code }) => code);
  void execIn(pod, "box", server(8001));
  await eventually(() => knock(8001)).toBe("in");
  await listen((await box.exec(server(8000))).stdout).until("up");
  expect(await knock(8000)).toBe("ECONNREFUSED");
  expect(String(await (await box.dial(8000)).toArray())).toBe("in");
});

test("a door takes only its own Pod's certificate, and the keeper only its door", async () => {
  const { ada, release } = await openOrg();
  const [box, other] = await Promise.all([openBox(ada), openBox(ada)]);
  const [pod, keys] = [await release.podOf(box), await release.keys()];
  const [route, othersRoute] = [(await box.view()).route.id, (await other.view()).route.id];
  const authority = { certificate: atob(keys["ca.crt"]), key: atob(keys["ca.jwk"]) };
  const HELLO = Buffer.from("080000000000000001010000000f000000", "hex");
  const greets = (own) =>
    new Promise((resolve) => {
      const to = { host: pod.status.podIP, port: 17421, servername: `${route}.door.holdfast.internal` };
      const socket = tls.connect({ ...to, ca: authority.certificate, ...own }, () => socket.write(HELLO));
      socket.on("data", () => resolve(!!socket.destroy())).on("close", () => resolve(false));
      socket.on("error", () => {});
    });
  const client = (name, by = authority, isClient = true) => issue(by, `${name}.client.holdfast.internal`, { isClient });
  expect(await greets(client(route))).toBe(true);
  const strangers = [
    {},
    client(othersRoute),
    client(route, createAuthority("another")),
    client(route, authority, false),
  ];
  expect(await Promise.all(strangers.map(greets))).toEqual([false, false, false, false]);

  // The runtime's 1,024 would do for 500 connections.
  expect(readFileSync(`/proc/${pidOf(pod, "door")}/limits`, "utf8")).toMatch(/open files +16384 /);

  const greet = `import os, socket, sys
link = socket.socket(socket.AF_UNIX); link.connect("/door/own/socket"); link.send(bytes.fromhex("${HELLO.toString("hex")}"))
print(len(link.recv(99)))`;
  expect((await execIn(pod, "door", [PYTHON, "-c", greet])).stdout).toBe("17\n");
  const asRoot = net.connect(`/proc/${pidOf(pod, "door")}/root/door/own/socket`);
  expect(
    await asRoot
      .end(HELLO)
      .toArray()
      .catch(() => []),
  ).toEqual([]);

  const reach =
    "ls -A /.holdfast-*/door; ls /door /tls /var/run/secrets; grep -rl 'PRIVATE KEY' /.holdfast-* /run /dev/shm";
  expect((await box.run(["sh", "-c", reach])).stdout).toBe("");
});

const ON_THE_KEEPER = `
import ctypes, os, resource, signal
def works(name, act):
    try: act(); print(name)
    except (OSError, AssertionError): pass
def trace(thread): assert ctypes.CDLL(None).ptrace(0x4206, thread, 0, 0) == 0
for thread in map(int, os.listdir("/proc/%d/task" % target)):
    works("memory", lambda: open("/proc/%d/mem" % thread))
    works("descriptors", lambda: os.readlink("/proc/%d/fd/1" % thread))
    works("limits", lambda: resource.prlimit(thread, resource.RLIMIT_CORE, (0, 0)))
    works("trace", lambda: trace(thread))
    for number in [signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL]: works("", lambda: os.kill(thread, number))`;

// Its close would wait for an hour, and the keeper has the last copy when it forgets the socket.
const LINGERING = `
import ctypes, socket, struct
server, link = socket.create_server(("127.0.0.1", 8000)), socket.socket()
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s", 8000, socket.inet_aton("127.0.0.1"))
assert ctypes.CDLL(None).connect(link.fileno(), address.ljust(110, b"\\0"), 110) == 0
link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
link.send(bytes(2 ** 25), socket.MSG_DONTWAIT); link.close()
for _ in range(4200): socket.socket().close()
print("served")`;

test("root in the box can neither look into the keeper, nor stop it, nor starve it", async () => {
  const box = await openBox((await openOrg()).ada);
  const onChild = "import subprocess; target = subprocess.Popen(['sleep', '9']).pid";
  expect(await box.python(onChild + ON_THE_KEEPER)).toBe("memory\ndescriptors\nlimits\ntrace");
  expect(await box.python(`target = 1${ON_THE_KEEPER}`)).toBe("");
  expect(await box.sh("ls /proc/1/task | wc -l")).toBe("2");
  expect(await box.python(LINGERING)).toBe("served");
  expect(await box.info()).toMatchObject({ status: "running", generation: 1 });
});

test("a policy's paths and user hold in a Pod", async () => {
  const { ada } = await openOrg();
  const filesystem_policy = { read_only: ["/usr", "/lib", "/etc", "/absent"], read_write: ["/work"] };
  const policy = { version: 1, filesystem_policy, process: { run_as_user: "1234" } };
  const made = await ada.call("sandboxes.create", { policy, cwd: "/work" });
  expect(made.warnings).toContainEqual(expect.stringMatching(/"\/absent".*left out/));
  expect(await output(ada, made.id, "id -u; touch /work/a; touch /var/tmp/a 2>&1 || :")).toMatch(/^1234\n.*denied$/);

  const strict = { ...policy, landlock: { compatibility: "hard_requirement" } };
  const error = await failureOf(ada.call("sandboxes.create", { policy: strict }));
  expect(error).toMatchObject({ code: "boot_failed", message: expect.stringMatching(/"\/absent".*hard_requirement/) });
});
