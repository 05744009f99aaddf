// A model's server behind TLS, and behind a proxy.
import { createServer as createHttp } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { setVariable } from "../images/support.ts";
import { AUTHORITY, certificateFor } from "../registry/support.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { serve } from "../support/servers.ts";
import { run } from "./support/agent.ts";
import { bash, scriptedModel } from "./support/model.ts";

const secureModel = (host) =>
  scriptedModel([bash("true"), "Done."], (handler) => createServer(certificateFor(host), handler));
const trust = () => setVariable("SSL_CERT_FILE", join(writeFiles(tempFolder(), { ca: AUTHORITY.certificate }), "ca"));

test("a certificate has to be trusted, and one connection then serves the run", async () => {
  const model = await secureModel("localhost");
  const ask = () => run([], { endpoint: { url: `https://localhost:${model.port}` } });
  expect((await ask()).error.message).toMatch(/not trusted.*SSL_CERT_FILE\.$/);
  expect(model.requests).toEqual([]);
  trust();
  expect([(await ask()).status, model.requests.length, model.sockets.length]).toEqual(["completed", 2, 2]);
});

test("HTTPS_PROXY is given a tunnel, and never the key", async () => {
  const [model, asked] = [await secureModel("llm.test"), []];
  const proxy = createHttp().on("connect", ({ url, headers }, socket) => {
    asked.push([url, headers.authorization]);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(model.port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  setVariable("https_proxy", `http://127.0.0.1:${(await serve(proxy)).port}`);
  for (const name of ["no_proxy", "NO_PROXY"]) setVariable(name, undefined);
  trust();
  expect((await run([], { endpoint: { url: "https://llm.test" } })).status).toBe("completed");
  expect([asked, model.requests[0].headers.host]).toEqual([[["llm.test:443", undefined]], "llm.test"]);
});

test("a server that is not there is named", async () => {
  const { server, port } = await serve(createHttp());
  server.close();
  expect((await run([], { endpoint: { url: `http://127.0.0.1:${port}` } })).error).toEqual({
    category: "network",
    message: expect.stringMatching(/^The connection to 127.0.0.1:\d+ failed: .*ECONNREFUSED.*4 times/),
  });
});
