import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { bytesOf, failureOf, listen } from "../support/streams.ts";
import * as world from "./support/world.ts";

const { FULL, HOST, openBox, openSite, policyFor, setVariables, trustServers, webServer } = world;
const NAME = "api.public.test";
const VALUE = `sk-${randomUUID()}`;
const echoHeaders = ({ headers }, response) =>
  response.setHeader("x-echo", headers.authorization ?? "").end(JSON.stringify(headers));

testWith("curl")("the value goes to its own hosts alone, and comes back masked", async () => {
  trustServers();
  const [own, other, plain] = [
    await webServer({ name: NAME, handler: echoHeaders }),
    await webServer({ name: "b.public.test" }),
    await webServer(),
  ];
  const endpoints = [
    { host: NAME, port: own.port },
    { host: "b.public.test", port: other.port, ...FULL },
    { host: HOST, port: plain.port },
  ];
  const box = await openBox({ policy: policyFor(endpoints), secrets: [{ name: "KEY", hosts: [NAME], value: VALUE }] });
  const answers = await box.sh(
    `curl -si -H "Authorization: Bearer $KEY" https://${NAME}:${own.port}; curl -si -u "me:$KEY" https://${NAME}:${own.port}`,
  );
  const basic = btoa(`me:${VALUE}`);
  expect(own.requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${VALUE}`, `Basic ${basic}`]);
  expect(answers).toMatch(/x-echo: Bearer \*{39}\r/);
  for (const telling of [VALUE, basic.slice(8, -4)]) expect(answers).not.toContain(telling);

  for (const url of [`https://b.public.test:${other.port}`, `http://${HOST}:${plain.port}`]) {
    expect(await box.sh(`curl -s -H "X-Key: none" ${url}`)).toBe("hello");
    expect(await box.sh(`curl -s -H "X-Key: $KEY" ${url}`)).toMatch(/credential_endpoint_mismatch/);
  }
  expect((await box.run(["printenv", "KEY"], { env: { KEY: VALUE } })).stdout).toMatch(/^holdfast-placeholder-/);
  expect([other.requests.length, plain.requests.length]).toEqual([1, 1]);
});

// Prints every file, environment and readable memory of the box that holds the text, which comes in two halves.
const SCAN = `
import os, re, sys
first, second = (half.encode() for half in sys.argv[1:])
pattern = re.compile(re.escape(first) + b"(?:)" + b"".join(b"[%c]" % c if c != 45 else b"-" for c in second))
for folder, folders, files in os.walk("/"):
    folders[:] = [name for name in folders if folder != "/" or name in ("etc", "tmp", "var", "run", "sandbox")]
    for path in (os.path.join(folder, name) for name in files):
        if os.path.isfile(path) and os.access(path, os.R_OK) and pattern.search(open(path, "rb").read()): print("file")
for pid in set(filter(str.isdigit, os.listdir("/proc"))) - {"1", str(os.getpid())}:
    if pattern.search(open(f"/proc/{pid}/environ", "rb").read()): print("environment")
    memory = open(f"/proc/{pid}/mem", "rb", 0)
    for line in open(f"/proc/{pid}/maps"):
        start, end = (int(half, 16) for half in line.split()[0].split("-"))
        if line.split()[1].startswith("rw") and memory.seek(start) and pattern.search(memory.read(end - start)): print("memory")`;

function holds(pid, text) {
  const fd = fs.openSync(`/proc/${pid}/mem`, "r");
  const regions = [...fs.readFileSync(`/proc/${pid}/maps`, "utf8").matchAll(/^(\w+)-(\w+) rw/gm)];
  const found = regions.some(([, start, end]) => {
    const size = Number(BigInt(`0x${end}`) - BigInt(`0x${start}`));
    if (size > 2 ** 26) return false; // a sanitizer's shadow
    const bytes = Buffer.alloc(size);
    fs.readSync(fd, bytes, 0, size, BigInt(`0x${start}`));
    return bytes.includes(text);
  });
  fs.closeSync(fd);
  return found;
}

test("no file, environment or memory of a detached box holds the value, and no file of the host", async () => {
  const { port, requests } = await webServer({ handler: echoHeaders });
  const user = `import ctypes, os, time, urllib.request as u
ctypes.CDLL(None).prctl(0x59616d61, -1, 0, 0, 0)
answer = u.urlopen(u.Request("http://${HOST}:${port}", headers={"Authorization": os.environ["KEY"]})).read()
open("/tmp/kept", "wb").write(answer); print("done", flush=True); time.sleep(9999)`;
  const scan = async (flags) => {
    const cli = openCli(undefined, { KEY: VALUE });
    await cli(`run -d --name box --allow ${HOST}:${port} ${flags} --`, [world.PYTHON, "-c", user]);
    await expect.poll(async () => (await cli("logs box")).stdout).toBe("done\n");
    const { stdout, stderr } = await cli("exec box --", [
      world.PYTHON,
      "-c",
      SCAN,
      VALUE.slice(0, 20),
      VALUE.slice(20),
    ]);
    const onDisk = execFileSync("sh", ["-c", 'grep -rlsF -D skip -f - "$0" | wc -l', cli.home], {
      input: VALUE,
    }).toString();
    const shown = JSON.stringify([await cli("inspect box"), await cli("logs --network box")]);
    const { pid } = await cli.json("inspect box");
    const [supervisor] = world.supervisorsOf(cli.home);
    const launch = ["cmdline", "environ"].map((name) => fs.readFileSync(`/proc/${supervisor}/${name}`)).join();
    expect(shown + launch).not.toContain(VALUE);
    return {
      inside: [...new Set((stdout + stderr).split("\n").filter(Boolean))],
      onDisk: Number(onDisk) > 0,
      inKeeper: isRoot && holds(pid, VALUE),
    };
  };
  expect(await scan("-e KEY")).toEqual({ inside: ["file", "environment", "memory"], onDisk: true, inKeeper: isRoot });
  expect(await scan(`-e KEY --secret KEY@${HOST}`)).toEqual({ inside: [], onDisk: false, inKeeper: false });
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([VALUE, VALUE]);
});

test("a secret that cannot be kept or used is refused or warned of, without its value", async () => {
  const { runtime, warnings } = await openSite();
  const secrets = [{ name: "KEY", hosts: [NAME], value: VALUE }];
  for (const [options, message] of [
    [{ secrets, env: { COPY: `Bearer ${VALUE}` } }, /"COPY" holds the value/],
    [{ secrets, cmd: ["echo", VALUE] }, /command holds the value/],
    [{ secrets: [...secrets, ...secrets] }, /Two secrets/],
    [{ secrets: [{ name: "UNSET_KEY", hosts: [NAME] }] }, /Export UNSET_KEY/],
    [{ secrets: [{ name: `KEY=${VALUE}`, hosts: [NAME] }] }, /exported variable/],
    [{ secrets: [{ name: "ghp_aValueByMistake", hosts: [NAME] }] }, /^(?!.*ghp_).*no \$/],
    [{ secrets: [{ ...secrets[0], hosts: ["localhost:80"] }] }, /^(?!.*host-port).*host.holdfast.internal/],
    [{ secrets: [{ ...secrets[0], value: `${VALUE}\nHost: x` }] }, /one line/],
    [{ secrets: [{ ...secrets[0], hosts: [] }] }, /hosts/],
    [{ inference: { url: `https://me:${VALUE}@a.test` } }, /no key/],
  ]) {
    const failure = await failureOf(runtime.create(options));
    expect(failure).toMatchObject({ code: "invalid_argument", message: expect.stringMatching(message) });
    expect(failure.message).not.toContain(VALUE);
  }
  await runtime.create({ secrets, policy: { version: 1 } });
  expect(warnings).toEqual([expect.stringMatching(/KEY can be sent nowhere/)]);
});

test("without the home's key, a box with secrets reaches nothing, and says why", async () => {
  const { port } = await webServer();
  const box = await openBox({ secrets: [{ name: "KEY", hosts: [`${HOST}:${port}`], value: VALUE }] });
  expect(await box.connect(HOST, port)).toBe("connected");
  expect(fs.statSync(join(box.home, "keys/secrets")).mode & 0o777).toBe(0o600);
  fs.rmSync(join(box.home, "keys/secrets"));
  await box.restart();
  expect(await box.connect(HOST, port)).toBe("EACCES");
  expect([(await box.decisions()).at(-1).detail, ...box.warnings]).toEqual(
    Array(2).fill(expect.stringMatching(/keys\/secrets.* is missing/)),
  );
});

testWith("curl")("a provider brings its variables, its hosts and its rules", async () => {
  const { port, requests } = await webServer();
  const profile = (more = "") => `id: acme
display_name: Acme
credentials:
  - { name: token, env_vars: [ACME_KEY, ACME_TOKEN], required: true ${more} }
endpoints:
  - { host: ${HOST}, port: ${port}, protocol: rest, enforcement: enforce, access: read-only }
binaries: [${world.CURL}]
`;
  const site = await openSite();
  writeFiles(site.home, { "providers/acme.yaml": profile() });
  expect((await failureOf(site.runtime.create({ providers: ["acme"] }))).message).toMatch(
    /Export ACME_KEY or ACME_TOKEN/,
  );
  setVariables({ ACME_TOKEN: VALUE });
  const box = await openBox({ providers: ["acme"] }, site);
  expect(await box.sh(`curl -s -H "X-Key: $ACME_KEY" ${HOST}:${port}; curl -s -dx ${HOST}:${port}`)).toMatch(
    /^hello.*_provider_acme/s,
  );
  expect(requests.map(({ headers }) => headers["x-key"])).toEqual([VALUE]);

  const refreshing = writeFiles(tempFolder(), { "p.yaml": profile(", refresh: { strategy: oauth2_refresh_token }") });
  expect(await failureOf(site.runtime.create({ providers: [join(refreshing, "p.yaml")] }))).toMatchObject({
    code: "unsupported",
    message: expect.stringMatching(/refresh/),
  });
  expect(await failureOf(site.runtime.create({ providers: ["nobody"] }))).toMatchObject({
    code: "not_found",
    message: expect.stringMatching(/anthropic/),
  });
});

testWith("curl")("inference.local leads to the owner's model, with the owner's key", async () => {
  const handler = async (request, response) => response.end(await bytesOf(request));
  const { port, requests } = await webServer({ handler });
  const cli = openCli(undefined, { MODEL_KEY: VALUE });
  const flags = `--inference http://localhost:${port}/v1 --inference-model chosen --inference-key MODEL_KEY`;
  const ask = [
    "curl",
    "-sS",
    "https://inference.local/v1/chat/completions",
    "--json",
    '{"model":"other"}',
    "-HAuthorization: mine",
  ];
  expect(await cli(`run ${flags} --`, ask)).toEqual({ status: 0, stdout: '{"model":"chosen"}', stderr: "" });
  expect(requests).toMatchObject([{ url: "/v1/chat/completions", headers: { authorization: `Bearer ${VALUE}` } }]);
  expect((await cli("run --", ask)).stderr).toMatch(/--inference URL/);
});

test("a connection that had a secret is closed when the policy takes the secret from its host", async () => {
  const { port, requests } = await webServer();
  const profile = { id: "acme", display_name: "Acme", credentials: [{ name: "key", env_vars: ["ACME_KEY"] }] };
  const bound = (more) => policyFor({ host: HOST, port, ...FULL, ...more });
  setVariables({ ACME_KEY: VALUE });
  const box = await openBox({
    providers: [world.policyFile(profile)],
    policy: bound({ credential_binding: { provider: "acme" } }),
  });
  const code = `import http.client, os, sys
link = http.client.HTTPConnection("${HOST}", ${port})
for _ in sys.stdin:
    try: link.request("GET", "/", headers={"X-Key": os.environ["ACME_KEY"]}); print(link.getresponse().read())
    except OSError: print("cut")`;
  const client = await box.exec([world.PYTHON, "-uc", code], { stdin: true });
  const heard = listen(client.stdout);
  client.stdin.write("\n");
  await heard.until("hello");
  await box.setPolicy(bound({}));
  client.stdin.write("\n");
  await heard.until("cut");
  expect(requests.map(({ headers }) => headers["x-key"])).toEqual([VALUE]);
});

test("a secret with no port leaves SSH to its host alone", async () => {
  await serve((socket) => socket.pipe(socket), "::", 22);
  const box = await openBox({ allow: [`${NAME}:22`], secrets: [{ name: "KEY", hosts: [NAME], value: VALUE }] });
  expect(await (await box.converse(NAME, 22))("SSH-2.0-x")).toBe("SSH-2.0-x");
});

test("a box's connections together hold only so much for a verdict", async () => {
  const { port } = await webServer();
  const box = await openBox({ inference: { url: `http://localhost:${port}` } });
  const code = `import select, socket, ssl
links = [ssl.create_default_context().wrap_socket(socket.create_connection(("inference.local", 443)), server_hostname="inference.local") for _ in range(8)]
for link in links: link.sendall(b"POST /v1/responses HTTP/1.1\\r\\nHost: inference.local\\r\\nContent-Length: 10000000\\r\\n\\r\\n" + bytes(9_900_000))
for link in links: link.sendall(bytes(100_000))
print(sorted({link.recv(12)[-3:].decode() for link in links}))`;
  expect(await box.python(code)).toBe("['200', '429']");
});
