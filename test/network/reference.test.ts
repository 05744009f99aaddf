// One policy with every section, from the command line.
import { expect, test } from "vitest";
import { openCli } from "../support/programs.ts";
import { CONNECT, HOST, PUBLIC_ADDRESS, policyFile, webServer } from "./support/world.ts";

const GET = `
import socket, sys
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
link.sendall(f"GET /x HTTP/1.1\\r\\nHost: {sys.argv[3]}\\r\\nConnection: close\\r\\n\\r\\n".encode())
print(link.makefile().read())`;

async function setUp(alias = HOST) {
  const server = await webServer();
  const policy = policyFile(`
version: 1
filesystem_policy:
  read_only: [/usr, /lib, /proc, /etc, /app]
  read_write: [/sandbox, /tmp]
landlock: { compatibility: best_effort }
process: { run_as_user: sandbox, run_as_group: sandbox }
network_policies:
  local_api:
    endpoints:
      - { host: ${alias}, port: ${server.port}, protocol: rest, enforcement: enforce, access: full }
    binaries:
      - path: /usr/bin/python*
`);
  const cli = openCli();
  const run = (...words) => cli("run --policy", [policy], "--", words.map(String));
  return { server, run, port: server.port };
}

test.each([HOST, "host.openshell.internal"])("Python's own socket gets the answer from %s", async (alias) => {
  const { run, port } = await setUp(alias);
  const { status, stdout, stderr } = await run("python3", "-c", GET, alias, port, `${alias}:${port}`);
  expect(stdout).toMatch(/^HTTP\/1.1 200 OK\n.*\n\nhello\n$/s);
  expect(stderr).toMatch(/^\[holdfast\] warning: filesystem_policy lists "\/app", .* It is left out.\n$/);
  expect(status).toBe(0);
});

test("it runs as sandbox, in a folder that was made for it, and nowhere else", async () => {
  const { run } = await setUp();
  const script = `id -un; id -gn; pwd; touch here /tmp/there && echo wrote; grep NoNewPrivs /proc/self/status
    touch /var/tmp/x 2>&1; ls / 2>&1`;
  expect((await run("sh", "-c", script)).stdout).toMatch(
    /^sandbox\nsandbox\n\/sandbox\nwrote\nNoNewPrivs:\t1\n.*Permission denied\n.*Permission denied\n$/,
  );
});

test("another port, another program and a bare address are refused by connect() itself", async () => {
  const { run, port, server } = await setUp();
  const other = await webServer();
  expect((await run("python3", "-c", CONNECT, HOST, other.port)).stdout).toBe("EACCES\n");
  expect((await run("python3", "-c", CONNECT, PUBLIC_ADDRESS, port)).stdout).toBe("EACCES\n");
  expect(await run("bash", "-c", `exec 3<>/dev/tcp/${HOST}/${port}`)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/Permission denied.*lists other programs/s),
  });
  expect([server.sockets, other.sockets]).toEqual([[], []]);
});

test.each(["evil.test", HOST, `${HOST}:1`])("a Host of %s gets 403, and nothing reaches the server", async (header) => {
  const { run, port, server } = await setUp();
  const [head, body] = (await run("python3", "-c", GET, HOST, port, header)).stdout.split("\n\n");
  expect(head).toMatch(/^HTTP\/1.1 403 .*application\/json/s);
  expect(JSON.parse(body)).toMatchObject({ error: "request_authority_mismatch", policy: "local_api" });
  expect(server.sockets).toEqual([]);
});
