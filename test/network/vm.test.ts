import { expect } from "vitest";
import { freePort } from "../support/ports.js";
import { equip, test } from "../vm/rig.ts";
import { FULL, openBox, openSite, policyFor, READ_ONLY, tcpServer, trustServers, webServer } from "./support/world.ts";

const [NAME, VALUE] = ["api.public.test", "a secret that is long enough"];

test("its policy, its secret and its published port hold, and a change closes what is open", async () => {
  trustServers();
  const [api, other, echo, host] = [
    await webServer({ name: NAME }),
    await webServer(),
    await tcpServer(),
    await freePort(),
  ];
  const endpoints = [
    { host: NAME, port: api.port, ...READ_ONLY },
    { host: "b.public.test", port: echo.port },
  ];
  const box = await openBox(
    {
      driver: "vm",
      policy: policyFor(endpoints),
      secrets: [{ name: "KEY", hosts: [NAME], value: VALUE }],
      ports: [{ host, box: 8080 }],
    },
    await openSite(await equip()),
  );
  const url = `https://${NAME}:${api.port}`;
  expect(await box.sh(`curl -s -H "X-Key: $KEY" ${url}; echo " $KEY"`)).toMatch(/^hello holdfast-placeholder-/);
  expect(await box.curl("-X", "POST", url)).toMatch("policy_denied");
  expect(api.requests.map(({ method, headers }) => [method, headers["x-key"]])).toEqual([["GET", VALUE]]);
  const unlisted = `http://b.public.test:${other.port}`;
  expect(await box.curl(unlisted)).toMatch("Failed to connect");

  await box.exec(["busybox", "httpd", "-f", "-p", "8080", "-h", "/etc"]);
  await expect.poll(async () => (await fetch(`http://127.0.0.1:${host}/hosts`)).text()).toMatch("localhost");

  const say = await box.converse("b.public.test", echo.port);
  expect(await say("one")).toBe("one");
  await box.setPolicy(policyFor([endpoints[0], { host: "b.public.test", port: other.port, ...FULL }]));
  expect([await say("two"), await box.curl(unlisted)]).toEqual([expect.stringMatching(/^E/), "hello"]);
});
