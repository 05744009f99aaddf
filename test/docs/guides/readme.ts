import * as fs from "node:fs";
import { expect } from "vitest";
import { ROOT } from "../../support/machine.ts";
import type { Guide } from "../follow.ts";
import {
  AS_DEV,
  adminOf,
  busyModel,
  CLAUDE_IS_READY,
  fetches,
  gpuHost,
  inItsShell,
  installClaude,
  internet,
  KEY,
  POLICY,
  registries,
  serving,
} from "../world.ts";

export const readme: Guide = async (desk) => {
  const sites = { "api.openai.com": (await busyModel()).handler, "api.anthropic.com": await installClaude(desk) };
  await internet(desk, { ...sites, ...(await registries(["library/debian:12"])) });
  fs.truncateSync((await gpuHost(desk, "origin")).at("known_hosts"));
  Object.assign(desk.env, { OPENAI_API_KEY: KEY, GITHUB_TOKEN: KEY });
  desk.write({ Makefile: "test:\n\t@echo The tests pass\n", "package.json": "{}", "policy.yaml": POLICY });
  let left = "";
  return {
    "run -- curl": { status: 7 },
    "apply try": { after: () => expect(desk.read("README.md")).toBe("A site\nmore\n") },
    "npm start": { before: () => desk.sh(`cd ${ROOT}`), after: () => desk.sh(`cd ${desk.project}`) },
    "holdfast claude": { stays: true, prints: CLAUDE_IS_READY },
    "holdfast watch": { during: (shell) => shell.shows("watching claude-site-").then(() => shell.type("q")) },
    "holdfast init": {
      during: (shell) => shell.shows("Trust it?").then(() => shell.type("y\r")),
      after: () => expect(desk.read("holdfast.yaml")).toMatch("npm"),
    },
    MODEL: { values: { MODEL: "some-model" }, after: () => expect(desk.read("work.txt")).toBe("work\n") },
    "--auto --review": { prints: "holdfast diff" },
    "run -it --here  ": {
      async during(shell) {
        await shell.shows(/[$#]$/);
        await shell.enter("cat README.md", "A site");
        left = (await desk.running()).find((name) => name.startsWith("box-"));
        await shell.close();
      },
      stays: true,
    },
    "attach NAME": { values: { NAME: () => left }, during: inItsShell("echo $((6 * 7))", "42"), prints: "A site" },
    "logs -f job": { prints: "The tests pass" },
    "wait job": { prints: /^0$/ },
    "cp dev:": { after: () => expect(desk.read("about.txt")).toMatch("Linux") },
    "diff notes": { prints: "+more", after: () => expect(() => desk.read("NOTES.md")).toThrow("ENOENT") },
    "apply notes": { after: () => expect(desk.read("NOTES.md")).toBe("more\n") },
    "npm install": { prints: "up to date" },
    "-it --here --secret": { during: inItsShell("echo $GITHUB_TOKEN", "holdfast-placeholder-") },
    "-p 8080:8000": { after: () => fetches("http://127.0.0.1:8080").toMatch("Directory listing") },
    "logs --network agent": { before: () => curlIn("agent", "example.com"), prints: /"example.com".*"deny"/ },
    "allow agent": { after: async () => expect(await curlIn("agent", "example.com")).toMatch("This is example.com") },
    ...serving(desk),
    "member invite": { prints: "/invite#" },
    "workspace shell": { during: inItsShell("echo in $HOLDFAST_WORKSPACE", "in dev") },
    "e2b env": { after: async () => expect(await desk.sh("echo $E2B_API_URL")).toMatch("127.0.0.1:7420") },
    "port open": { prints: /^http:\/\/3000-\w+\.localhost/ },
    "host add": { ...AS_DEV, during: (shell) => shell.shows(/SHA256:.*\[y\/N\]/s).then(() => shell.type("y\r")) },
    "--clone URL": { values: { URL: "/home/dev/origin" }, prints: /^project$/ },
    "term new": {
      async after(terminal) {
        const admin = await adminOf(desk);
        await expect
          .poll(async () => (await admin.call("terminals.read", { terminal })).text)
          .toMatch("At your service");
      },
    },
    "Runtime.open()": {
      around: ["", "console.log(stdout);"],
      prints: /^42$/,
      after: async () => expect(await (await desk.box("build")).info()).toMatchObject({ name: "build", generation: 1 }),
    },
  };

  async function curlIn(name, host) {
    return (await (await desk.box(name)).run(["curl", "-s", `https://${host}`])).stdout;
  }
};
