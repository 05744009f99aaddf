import * as net from "node:net";
import { expect, test } from "vitest";
import { freePort } from "../support/ports.js";
import { openCli } from "../support/programs.ts";
import { failureOf, listen, textOf } from "../support/streams.ts";
import * as world from "./support/world.ts";

const { HOST, openBox, openSite, PUBLIC_ADDRESS, tcpServer } = world;

/** It answers once the client has ended its side. */
function shouting(address, port = 8000) {
  const code = `require("net").createServer({ allowHalfOpen: true }, (link) => {
    let text = "";
    link.on("error", () => {}).on("data", (chunk) => (text += chunk)).on("end", () => link.end(text.toUpperCase()));
  }).listen(${port}, "${address}", () => console.log("listening"))`;
  return ["node", "-e", code];
}

function ask(port, host = "127.0.0.1") {
  return textOf(net.connect(port, host).end("hi")).catch((error) => error.code);
}

test.each(["127.0.0.1", "::1"])(
  "a published port reaches a server on the box's %s, from loopback alone",
  async (address) => {
    const [host, wide] = [await freePort(), await freePort()];
    const box = await openBox({
      ports: [
        { host, box: 8000 },
        { host: wide, box: 8000, address: "0.0.0.0" },
      ],
    });
    expect(await ask(host)).toMatch(/^(ECONNRESET|EPIPE|ENOTCONN)$/);
    await listen((await box.exec(shouting(address))).stdout).until("listening");
    expect([await ask(host), await ask(host, PUBLIC_ADDRESS), await ask(wide, PUBLIC_ADDRESS)]).toEqual([
      "HI",
      "ECONNREFUSED",
      "HI",
    ]);
    await box.stop();
    await expect.poll(() => ask(host)).toBe("ECONNREFUSED");
  },
);

test("a detached box's port is open when `run -d` returns, and after a restart and a killed supervisor", async () => {
  const [cli, port] = [openCli(), await freePort()];
  expect(await cli(`run -d --name web -p ${port}:8000 --`, shouting("127.0.0.1"))).toMatchObject({
    status: 0,
    stderr: "",
  });
  // It is reset until the box's server listens, but never refused.
  expect(await ask(port)).toMatch(/^(HI|ECONNRESET|EPIPE|ENOTCONN)$/);
  await expect.poll(() => ask(port)).toBe("HI");
  expect(await cli("restart web")).toMatchObject({ status: 0, stderr: "" });
  await expect.poll(() => ask(port)).toBe("HI");
  const [first] = world.supervisorsOf(cli.home);
  process.kill(first, "SIGKILL");
  await expect.poll(() => world.supervisorsOf(cli.home).filter((pid) => pid !== first)).toHaveLength(1);
  await expect.poll(() => ask(port)).toBe("HI");
});

test.each([false, true])(
  "a port that is taken fails the start, and the command never runs (detach: %s)",
  async (detach) => {
    const { port, server } = await tcpServer();
    const { runtime } = await openSite();
    const box = await runtime.create({ detach, ports: [{ host: port, box: 1 }], cmd: ["touch", "/tmp/ran"] });
    expect(await failureOf(box.start())).toMatchObject({
      code: "boot_failed",
      message: expect.stringMatching(`127.0.0.1:${port}.*EADDRINUSE`),
    });
    expect((await failureOf(box.files.stat("/tmp/ran"))).code).toBe("not_found");
    server.close();
    await box.start();
    expect(await box.wait()).toMatchObject({ exitCode: 0 });
  },
);

test("forward opens a port for as long as the box runs", async () => {
  const cli = openCli();
  await cli("run -d --name web --", shouting("127.0.0.1"));
  const forward = cli.start("forward web 0:8000");
  await forward.stdout.until(/^127.0.0.1:\d+ -> 8000\n/);
  await expect.poll(() => ask(Number(/:(\d+)/.exec(forward.stdout.text)[1]))).toBe("HI");
  await cli("kill web");
  expect(await forward.done).toMatchObject({ status: 0 });
  expect(await cli("forward web 8000")).toMatchObject({ status: 125, stderr: expect.stringMatching(/not running/) });
});

test("a host port is the host's on the box's localhost, and no other port is", async () => {
  const [shared, other] = [await tcpServer(undefined, "::1"), await tcpServer()];
  const box = await openBox({ hostPorts: [shared.port] });
  for (const host of ["localhost", "::1"]) expect(await (await box.converse(host, shared.port))("x")).toBe("x");
  expect([await box.connect("localhost", other.port), await box.connect(HOST, shared.port)]).toEqual([
    "ECONNREFUSED",
    "EACCES",
  ]);
  expect((await box.decisions())[0]).toMatchObject({ host: "localhost", port: shared.port, rule: "host-port" });
});

test("the host's address is a setting", async () => {
  const { port } = await tcpServer(undefined, "10.1.0.5");
  const allow = [`${HOST}:${port}`];
  expect(await (await openBox({ allow })).connect(HOST, port)).toBe("ECONNREFUSED");
  expect(await (await openBox({ allow, hostAddress: "10.1.0.5" })).connect(HOST, port)).toBe("connected");
  world.setVariables({ HOLDFAST_HOST_ADDRESS: "10.1.0.5" });
  expect(await (await openBox({ allow })).connect(HOST, port)).toBe("connected");
});
