import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { expect } from "vitest";
import { webServer } from "../../network/support/world.ts";
import { writeLayout } from "../../support/registry.ts";
import type { Guide } from "../follow.ts";
import { fetches, inItsShell, internet, registries, tinyImage, withOwnSshConfig } from "../world.ts";

const outputIn = async (desk, name, script) => (await (await desk.box(name)).run(["sh", "-c", script])).stdout;

const library: Guide = async (desk) => {
  desk.write({ "package.json": '{ "scripts": { "test": "echo Passed in $PWD" } }' });
  return { "box.exec": { prints: /Passed in \/work\n{ exitCode: 0, signal: null, timedOut: false }/ } };
};

const limits: Guide = async (desk) => {
  desk.write({ Makefile: "all:\n\tsleep infinity\n" });
  const is = (status) => async () => expect(await (await desk.box("build")).info()).toMatchObject({ status });
  return {
    "holdfast stats": { prints: /build .* 2(\.0)? GiB/ },
    "holdfast pause": { after: is("paused") },
    "holdfast resume": { after: is("running") },
  };
};

const images: Guide = async (desk) => {
  // test/images/debian.test.ts has the real apt, whose image takes seconds to pull.
  const image = tinyImage({ "apt-get": "wget -qO- http://deb.debian.org >> /fetched" });
  await internet(desk, await registries(["library/node:22", "library/debian:12"], image));
  await webServer({ port: 80 });
  const hasFiles = async (name) => expect(await outputIn(desk, name, "cat /fetched")).toBe("hellohello");
  return {
    "node:22": { during: inItsShell("cat README.md", "A site") },
    "holdfast fork": {
      async after(output) {
        expect(output.split("\n")).toHaveLength(50);
        await hasFiles(output.split("\n").at(-1));
      },
    },
    "--image dev:before": { before: () => outputIn(desk, "dev", "rm /fetched"), after: () => hasFiles("dev") },
  };
};

const registriesPage: Guide = async (desk) => {
  const sites = await registries(["library/alpine:latest", "owner/tool:2"]);
  await internet(desk, sites);
  await webServer({ port: 5000, handler: sites["ghcr.io"] });
  const layout = writeLayout({ app: tinyImage({ app: "" }) });
  execFileSync("skopeo", [
    "copy",
    "--insecure-policy",
    `oci:${layout}:app`,
    `docker-archive:${desk.project}/app.tar:app:1`,
  ]);
  return {
    "docker-archive:": { prints: /warning.*app:1/ },
    "holdfast push": { after: () => fetches("http://localhost:5000/v2/base/alpine/tags/list").toMatch('["1"]') },
    "holdfast images": { prints: /(?=.*alpine)(?=.*owner\/tool:2)(?=.*app:1)/s },
  };
};

const review: Guide = async (desk) => {
  const agent = "#!/bin/sh\necho new | tee src/parser.ts > notes.md; git add notes.md; git commit -qm Notes\n";
  desk.write({ agent, "src/parser.ts": "old\n" });
  const has = (name) => fs.existsSync(`${desk.project}/${name}`);
  return {
    "diff fix": { prints: "-old\n+new" },
    "fix src/parser.ts": {
      after: () => expect([desk.read("src/parser.ts"), has("notes.md")]).toEqual(["new\n", false]),
    },
    "the branch holdfast/fix": {
      after: async () =>
        expect(await desk.sh("cat notes.md; git log -1 --format=%s holdfast/fix | cat")).toBe("new\nNotes"),
    },
    "box.apply": {
      around: [
        'import { Runtime } from "holdfast"; const [runtime, paths] = [await Runtime.open(), []];',
        "console.log(JSON.stringify([typeof id, changes, String(patch), skipped, branches])); await runtime.close();",
      ],
      prints: '["string",[],"",[],[]]',
    },
  };
};

const security: Guide = async (desk) => {
  desk.write({ "scripts/build": "" });
  return { "scripts:ro": { during: inItsShell("touch new && touch scripts/new", /scripts\/new.*Read-only/) } };
};

const git: Guide = async (desk) => ({
  "This changed while the box ran": {
    async read(text) {
      const output = await desk.sh("holdfast run --here -- sh -c 'echo a > .envrc; git init -q vendor/x'");
      expect(output).toBe(text.trim());
    },
  },
});

const ssh: Guide = async (desk) => {
  withOwnSshConfig(desk);
  desk.write({ "project/index.html": "The page" });
  return {
    "ssh dev": { during: inItsShell("echo in $(hostname)", "in holdfast") },
    "ssh -N": {
      before: async () => (await desk.box("dev")).exec(["python3", "-m", "http.server", "3000"]),
      during: () => fetches("http://127.0.0.1:3000/project/").toBe("The page"),
      stays: true,
    },
  };
};

const volumes: Guide = async (desk) => ({
  "volume import": {
    async after() {
      const mounts = [{ volume: "restored", target: "/v" }];
      expect((await (await desk.runtime()).run(["cat", "/v/note"], { mounts })).stdout).toMatch(/\d\d:\d\d/);
    },
  },
});

/** The same keys, with values of the same types. */
function shapeOf(value) {
  if (value === null || typeof value !== "object") return value === null ? null : expect.any(value.constructor);
  if (Array.isArray(value)) return expect.any(Array);
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, shapeOf(inner)]));
}

const storage: Guide = async (desk) => {
  await internet(desk, await registries(["library/debian:12"]));
  const id = await desk.sh("holdfast run -d --name dev --image debian:12 -- sh -c 'exit 9' 2> /dev/null");
  await desk.sh("holdfast wait dev");
  const agrees = (stored, text) => {
    const shown = JSON.parse(text);
    expect(JSON.parse(stored)).toMatchObject({ ...shapeOf(shown), version: shown.version });
  };
  return {
    '"intent"': {
      read(text) {
        const folder = `${desk.data}/records/local/dev`;
        const head = fs.readdirSync(folder).find((name) => name.endsWith(".head"));
        agrees(fs.readFileSync(`${folder}/${head.replace("head", "json")}`, "utf8"), text);
      },
    },
    '"bootId"': {
      read: (text) => agrees(fs.readFileSync(`${desk.data}/boxes/${id}/state`, "utf8").slice(0, 512), text),
    },
  };
};

export const BOX_GUIDES = {
  "docs/library.md": library,
  "docs/limits.md": limits,
  "docs/images.md": images,
  "docs/registries.md": registriesPage,
  "docs/review.md": review,
  "docs/security.md": security,
  "docs/git.md": git,
  "docs/ssh.md": ssh,
  "docs/volumes.md": volumes,
  "docs/storage.md": storage,
};
