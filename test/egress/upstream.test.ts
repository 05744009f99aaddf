import { promises as dns } from "node:dns";
import { once } from "node:events";
import * as net from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { dialAddresses } from "../../src/egress/upstream/dial.ts";
import { Resolver } from "../../src/egress/upstream/resolver.ts";
import { deferred } from "../../src/support/async.ts";
import { testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { failureOf, textOf } from "../support/streams.ts";

function stopClock() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onTestFinished(() => vi.useRealTimers());
}

describe("the resolver", () => {
  /** Its lookups return only when the test says so. */
  function stalledResolver() {
    const asked = [];
    const resolver = new Resolver((host) => {
      asked.push({ host, ...deferred() });
      return asked.at(-1).promise;
    });
    return { resolver, asked };
  }

  test("gives an address back as it is", async () => {
    const { resolver, asked } = stalledResolver();
    expect([await resolver.resolve("192.0.2.1"), await resolver.resolve("::1"), asked]).toEqual([
      ["192.0.2.1"],
      ["::1"],
      [],
    ]);
  });

  test("shares a lookup, and keeps its answer for five seconds", async () => {
    stopClock();
    const lookup = vi.fn(async () => ["192.0.2.1", "2001:db8::1", "192.0.2.1"]);
    const resolver = new Resolver(lookup);
    const answers = await Promise.all([resolver.resolve("a.test"), resolver.resolve("a.test")]);
    expect(answers).toEqual(Array(2).fill(["192.0.2.1", "2001:db8::1"]));
    vi.advanceTimersByTime(4900);
    await resolver.resolve("a.test");
    expect(lookup).toHaveBeenCalledOnce();
    vi.advanceTimersByTime(200);
    await resolver.resolve("a.test");
    expect(lookup).toHaveBeenCalledTimes(2);
  });

  test.each([
    ["ENOTFOUND", 'The name "a.test" has no address.'],
    ["EAI_AGAIN", 'The lookup of "a.test" failed (EAI_AGAIN).'],
  ])("explains %s, and keeps it for one second", async (code, message) => {
    stopClock();
    const lookup = vi.fn().mockRejectedValueOnce({ code }).mockResolvedValue(["192.0.2.1"]);
    const resolver = new Resolver(lookup);
    expect(await failureOf(resolver.resolve("a.test"))).toMatchObject({ name: "HoldfastError", message });
    await failureOf(resolver.resolve("a.test"));
    vi.advanceTimersByTime(1100);
    expect(await resolver.resolve("a.test")).toEqual(["192.0.2.1"]);
  });

  test("has four lookups under way at most, even ones that have timed out, and a queue with an end", async () => {
    vi.stubEnv("UV_THREADPOOL_SIZE", "64");
    onTestFinished(() => void vi.unstubAllEnvs());
    stopClock();
    const { resolver, asked } = stalledResolver();
    const failures = Array.from({ length: 300 }, (_, index) => failureOf(resolver.resolve(`${index}.test`)));
    expect(await failures[299]).toMatchObject({ code: "limit_exceeded" });
    await vi.advanceTimersByTimeAsync(15_000);
    expect((await failures[100]).message).toBe('The lookup of "100.test" timed out.');
    const next = resolver.resolve("next.test");
    expect(asked).toHaveLength(4);
    asked[0].resolve(["192.0.2.1"]);
    await vi.advanceTimersByTimeAsync(0);
    expect(asked.slice(4)).toMatchObject([{ host: "next.test" }]);
    asked[4].resolve(["192.0.2.2"]);
    expect(await next).toEqual(["192.0.2.2"]);
  });

  test("finds a name in the hosts file", async () => {
    expect(await new Resolver().resolve("localhost")).toContain("127.0.0.1");
  });

  test("keeps the search domains from all but names of one label", async () => {
    const lookup = vi.spyOn(dns, "lookup").mockResolvedValue([{ address: "192.0.2.1" }]);
    onTestFinished(() => lookup.mockRestore());
    for (const name of ["a.example.test", "b.example.test.", "database"]) await new Resolver().resolve(name);
    expect(lookup.mock.calls.map(([name]) => name)).toEqual(["a.example.test.", "b.example.test.", "database"]);
  });
});

describe("a dial", () => {
  /** A port of 127.0.0.2 whose backlog is full, so that it never answers. */
  async function silentPort(port = 0) {
    const script = `
import socket, sys
server = socket.socket()
server.bind(("127.0.0.2", ${port}))
server.listen(0)
filler = socket.create_connection(server.getsockname())
print(server.getsockname()[1], flush=True)
sys.stdin.read()`;
    const { stdout } = start(["python3", "-c", script], { input: null });
    await stdout.until("\n");
    return Number(stdout.text);
  }

  const pendingDials = () => process.getActiveResourcesInfo().filter((kind) => kind === "ConnectWrap").length;

  test("gives a socket that is half-open and does not keep the process alive", async () => {
    const { port, server } = await serve((socket) => socket.unref().end("bye"));
    const referenced = () => process.getActiveResourcesInfo().filter((kind) => kind === "TCPSocketWrap").length;
    const [before, accepted] = [referenced(), once(server, "connection")];
    const socket = await dialAddresses(["127.0.0.1"], port);
    const [peer] = await accepted;
    expect(referenced()).toBeLessThanOrEqual(before);
    await once(socket.resume(), "end");
    socket.end("still here");
    expect(await textOf(peer)).toBe("still here");
  });

  test("goes on at once from an address that refuses", async () => {
    const { port } = await serve((socket) => socket.end("here"));
    stopClock();
    expect(await textOf(await dialAddresses(["127.0.0.3", "127.0.0.2", "127.0.0.1"], port))).toBe("here");
  });

  testWith("python3")("goes on from an address that is silent, and drops that attempt", async () => {
    const { port } = await serve((socket) => socket.end("here"));
    await silentPort(port);
    expect(await textOf(await dialAddresses(["127.0.0.2", "127.0.0.1"], port))).toBe("here");
    await expect.poll(pendingDials).toBe(0);
  });

  test("that is refused has the system's error as its cause", async () => {
    const { port } = await serve(() => {});
    expect(await failureOf(dialAddresses(["127.0.0.2"], port))).toMatchObject({
      name: "HoldfastError",
      message: `Cannot connect to port ${port} of 127.0.0.2: connection refused (ECONNREFUSED).`,
      cause: { code: "ECONNREFUSED" },
    });
  });

  testWith("python3")("ends after 30 seconds, or when it is aborted", async () => {
    const port = await silentPort();
    stopClock();
    const controller = new AbortController();
    const [late, aborted] = [undefined, controller.signal].map((signal) =>
      failureOf(dialAddresses(["127.0.0.2"], port, signal)),
    );
    await new Promise(setImmediate);
    expect(pendingDials()).toBe(2);
    controller.abort();
    expect((await aborted).cause).toBe(controller.signal.reason);
    vi.advanceTimersByTime(30_000);
    expect((await late).cause.code).toBe("ETIMEDOUT");
    vi.useRealTimers();
    await expect.poll(pendingDials).toBe(0);
  });

  test("never looks a name up", async () => {
    const { port } = await serve((socket) => socket.end("here"));
    expect(await textOf(net.connect(port, "localhost"))).toBe("here");
    expect(await failureOf(dialAddresses(["localhost"], port))).toMatchObject({ code: "invalid_argument" });
    expect(await failureOf(dialAddresses([], port))).toMatchObject({ code: "invalid_argument" });
  });
});
