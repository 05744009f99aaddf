// An org's settings and quotas, and what its members do not get of the gateway's machine.
import * as fs from "node:fs";
import * as net from "node:net";
import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { checkRegistry } from "../../src/gateway/orgs/images.ts";
import { deferred } from "../../src/support/async.ts";
import { imageWith } from "../images/support.ts";
import { isRoot, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { buildImage, startRegistry } from "../support/registry.ts";
import { serve } from "../support/servers.ts";
import { tarOf } from "../support/tar.ts";
import { archiveOf } from "../volumes/support.ts";
import { outcomeOf, output, refusal, sharedGateway } from "./rig.ts";

const MIB = 1024 * 1024;
const OWN = "the operator's own";
const openOrg = sharedGateway((atEnd) => {
  const home = writeFiles(tempFolder("", atEnd), { "bin/private-tool": "#!/bin/sh\n", ".npmrc": OWN });
  return { env: { HOME: home, PATH: `${home}/bin:${process.env.PATH}`, GITHUB_TOKEN: OWN, PRIVATE: OWN } };
});

test("settings have their defaults, also where a record lacks them, and null brings one back", async () => {
  const { gateway, name, admin } = await openOrg({ sandbox_expiry: "1s", max_workspaces: 100 });
  expect((await admin.call("orgs.update", { sandbox_expiry: null })).settings).toMatchObject({
    sandbox_expiry: "24h",
    max_workspaces: 100,
  });
  gateway.sql(`update orgs set settings = '{"version":1,"sandbox_idle":"5m"}' where name = ?`, name);
  expect((await admin.call("orgs.get")).settings).toMatchObject({
    max_workspaces: 1,
    sandbox_expiry: "24h",
    sandbox_idle: "5m",
    secret_refresh: "1h",
    image: "system",
    home_kind: "volume",
    home_pool: null,
  });
});

test("each setting keeps to its bounds", async () => {
  const { admin } = await openOrg();
  const cases = {
    max_workspaces: [
      [1, 100],
      [0, 101, 1.5],
    ],
    sandbox_expiry: [
      ["1s", "30d", " 1h30m "],
      ["999ms", "30d1s", "never", "-1h", "soon"],
    ],
    sandbox_idle: [
      ["1m", "30d", "none", "never", "off"],
      ["59s", "31d", "0s"],
    ],
    secret_refresh: [
      ["10s", "24h"],
      ["9s", "off"],
    ],
    home_kind: [["volume"], ["host", "other"]],
    home_pool: [["default"], ["missing"]],
    open_ranges: [[["10.0.0.0/8", "127.0.0.1:80"]], [["169.254.169.254"], ["a.test"]]],
    ceiling: [[{ version: 1 }], [{ version: 9 }, { version: 1, process: { run_as_user: "nobody" } }]],
    unheard_of: [[], [1]],
  };
  for (const [name, [good, bad]] of Object.entries(cases)) {
    const outcomes = (values) =>
      Promise.all(values.map((value) => outcomeOf(admin.call("orgs.update", { [name]: value }))));
    expect([name, await outcomes(good), await outcomes(bad)]).toEqual([
      name,
      good.map(() => "ok"),
      bad.map(() => "invalid_argument"),
    ]);
  }
});

testWith("busybox")("a sandbox has the org's image, policy and limits unless it is given its own", async () => {
  const org = await openOrg();
  const { digest } = await org.admin.call("images.pull", { image: imageWith() });
  await org.admin.call("images.tag", { image: digest, name: "usual" });
  await org.admin.call("orgs.update", { image: "usual", policy: { version: 1 }, limits: { memory: "1g", pids: 99 } });
  const ada = await org.join("ada");
  expect(await ada.call("sandboxes.create", { start: false })).toMatchObject({
    image_digest: digest,
    limits: { memory: 2 ** 30, pids: 99 },
    network: { policy: { version: 1 } },
  });
  expect(await ada.call("sandboxes.create", { start: false, image: "system", limits: { pids: 50 } })).toMatchObject({
    image: "system",
    limits: { memory: 2 ** 30, pids: 50 },
  });
  const stranger = await (await openOrg()).join("bob");
  await refusal("not_found", stranger.call("sandboxes.create", { image: digest }));
});

test("quotas hold against creates at once, forks and workspaces, and a removal gives room back", async () => {
  const org = await openOrg({ quotas: { boxes: 3 } });
  const ada = await org.join("ada");
  const create = (more = {}) => ada.call("sandboxes.create", { start: false, ...more });
  const outcomes = await Promise.all([..."abcdef"].map((name) => outcomeOf(create({ name }))));
  expect(outcomes.filter((outcome) => outcome === "ok")).toHaveLength(3);
  const [first, second, third] = (await ada.call("sandboxes.list")).items.map(({ name }) => ({ sandbox: name }));
  expect(await refusal("limit_exceeded", ada.call("workspaces.create"))).toMatch("quota of boxes is 3");
  await ada.call("sandboxes.remove", first);
  await refusal("limit_exceeded", ada.call("sandboxes.fork", { ...second, forks: [{}, {}] }));
  expect((await ada.call("orgs.get")).usage.boxes).toBe(2);
  for (const box of [second, third]) await ada.call("sandboxes.remove", box);

  await org.admin.call("orgs.update", { quotas: { memory: "1g", cpus: 1 } });
  expect(await refusal("limit_exceeded", create())).toMatch("needs a limit on its memory");
  await create({ limits: { memory: "600m", cpus: 0.5 } });
  expect(await refusal("limit_exceeded", create({ limits: { memory: "600m", cpus: 0.5 } }))).toMatch("of memory");
  expect(await refusal("limit_exceeded", create({ limits: { memory: "100m", cpus: 0.6 } }))).toMatch("of cpus");
  await org.admin.call("orgs.update", { quotas: { disk: "1g" } });
  for (const attempt of [
    create({ limits: { disk: "2g" } }),
    create({ limits: { disk: "100m" }, mounts: [{ volume: "unsized", target: "/data" }] }),
    ada.call("volumes.create", { volume: "unsized" }),
    ada.call("volumes.create", { volume: "large", size: "2g" }),
  ].map(outcomeOf)) {
    expect(await attempt).toBe("limit_exceeded");
  }
});

/** A create in an org with a quota of disk, which gets no further than its pull until `finish` is called. */
async function heldCreate(request) {
  const [registry, arrived, released] = [await startRegistry(), deferred(), deferred()];
  const { port } = await serve(async (socket) => {
    arrived.resolve();
    await released.promise;
    socket.pipe(net.connect(Number(registry.host.split(":")[1]), "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  registry.put("small", buildImage());
  const org = await openOrg({ quotas: { disk: "64m" }, open_ranges: [`127.0.0.1:${port}`] });
  const ada = await org.join("ada");
  await ada.call("volumes.create", { volume: "data", size: "16m" });
  const create = () => outcomeOf(ada.call("sandboxes.create", { image: `127.0.0.1:${port}/small`, ...request }));
  const outcome = create();
  await arrived.promise;
  const finish = () => {
    released.resolve();
    return outcome;
  };
  return { ada, create, finish };
}

// Only root has disks of a size.
if (isRoot) {
  const testDisks = testWith("mkfs.ext4", "docker-registry", "busybox");

  testDisks("a volume that is made during a create's pull counts against that create", async () => {
    const { ada, create, finish } = await heldCreate({ limits: { disk: "32m" } });
    await ada.call("volumes.create", { volume: "late", size: "32m" });
    expect(await finish()).toBe("limit_exceeded");
    await ada.call("volumes.remove", { volume: "late" });
    expect(await create()).toBe("ok");
  });

  testDisks("a volume that is removed during a create's pull does not come back with no size", async () => {
    const mounts = [{ volume: "data", target: "/data" }];
    const { ada, create, finish } = await heldCreate({ limits: { disk: "16m" }, mounts });
    await ada.call("volumes.remove", { volume: "data" });
    expect(await finish()).toBe("limit_exceeded");
    expect([(await ada.call("volumes.list")).items, (await ada.call("orgs.get")).usage.boxes]).toEqual([[], 0]);
    await ada.call("volumes.create", { volume: "data", size: "16m" });
    expect(await create()).toBe("ok");
  });

  testDisks("a slow import counts against the quota, and holds up no create", async () => {
    const ada = await (await openOrg({ quotas: { disk: "64m" } })).join("ada");
    const [body, data] = [new PassThrough(), { volume: "data", size: "32m" }];
    body.write(tarOf([{ path: "first", contents: "1" }], { end: false }));
    const importing = ada.call("volumes.import", data, { body });
    await expect.poll(async () => (await ada.call("volumes.list")).items).toHaveLength(1);
    await refusal("already_exists", ada.call("volumes.create", { ...data, size: "16m" }));
    await refusal("limit_exceeded", ada.call("sandboxes.create", { limits: { disk: "48m" } }));
    await ada.call("sandboxes.create", { limits: { disk: "16m" } });
    body.end(tarOf([]));
    expect(await importing).toMatchObject({ size: 32 * MIB });
    const inBytes = { volume: "other", size: 8 * MIB };
    expect(await ada.call("volumes.import", inBytes, { body: archiveOf([]) })).toMatchObject({ size: 8 * MIB });
  });
}

testWith("busybox")("a member gets no path, variable or tool of the gateway's machine", async () => {
  const org = await openOrg();
  const [ada, folder, image] = [await org.join("ada", "owner"), tempFolder(), imageWith()];
  await org.admin.call("images.pull", { image });
  fs.writeFileSync(`${folder}/policy.yaml`, "version: 1\n");
  for (const request of [
    { mounts: [{ source: folder, target: "/work" }] },
    { mounts: [{ volume: "../..", target: "/work" }] },
    { image },
    { policy: `${folder}/policy.yaml` },
    { providers: [`${folder}/policy.yaml`] },
    { providers: ["github"] },
    { presets: ["npm"] },
    { secrets: [{ name: "PRIVATE", hosts: ["a.test"] }] },
    { ports: [8080] },
    { host_ports: [22] },
    { ssh_agent: true },
  ]) {
    expect(await outcomeOf(ada.call("sandboxes.create", request)), JSON.stringify(request)).toMatch(
      /invalid_argument|permission_denied/,
    );
  }
  await refusal("permission_denied", ada.call("images.pull", { image }));
  await refusal("permission_denied", ada.call("workspaces.create", { home_path: folder }));
  const runtime = await ada.connect();
  expect(await refusal("permission_denied", runtime.create({ mounts: [{ source: folder, target: "/work" }] }))).toMatch(
    "a path of the host",
  );

  await ada.call("sandboxes.create", { name: "box" });
  const seen = await output(ada, "box", "env; ls -A ~ /home; command -v private-tool || true");
  expect(seen).not.toMatch(/operator|private-tool|npmrc|HOLDFAST_HOME/);
});

testWith("docker-registry")("a member pulls from the gateway's loopback only once that is opened", async () => {
  const [org, registry] = [await openOrg(), await startRegistry()];
  const [ada, image] = [await org.join("ada"), registry.put("small", buildImage({ layers: [["a/"]] }))];
  expect(await refusal("permission_denied", ada.call("images.pull", { image }))).toMatch("open_ranges");
  expect(registry.requests()).toEqual([]);
  await org.admin.call("orgs.update", { open_ranges: [registry.host] });
  await ada.call("images.pull", { image });
});

test("an org is removed only once it is empty, and its tokens go with it", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  await ada.call("sandboxes.create", { name: "box", start: false });
  await refusal("in_use", org.admin.call("orgs.remove"));
  await ada.call("sandboxes.remove", { sandbox: "box" });
  await org.admin.call("orgs.remove");
  await refusal("unauthenticated", ada.call("whoami"));
  expect(fs.existsSync(org.folder)).toBe(false);
});

testWith("docker-registry")("a ceiling holds for pulls and pushes, and a quota of disk for images", async () => {
  const registry = await startRegistry();
  const org = await openOrg({ open_ranges: [registry.host] });
  const [ada, image] = [await org.join("ada"), registry.put("small", buildImage({ layers: [["a/"]] }))];
  const transfers = async () => [
    await outcomeOf(ada.call("images.pull", { image })),
    await outcomeOf(ada.call("images.push", { image })),
  ];
  expect(await transfers()).toEqual(["ok", "ok"]);
  await org.admin.call("orgs.update", { ceiling: { version: 1 } });
  expect(await transfers()).toEqual(["permission_denied", "permission_denied"]);
  await org.admin.call("orgs.update", { ceiling: null, quotas: { disk: 10 } });
  expect(await transfers()).toEqual(["limit_exceeded", "ok"]);
});

test("a ceiling that names a registry lets it be used, for pulls alone if its requests are inspected", () => {
  const under = (endpoint, registry, direction) => {
    const entry = { endpoints: [{ host: "ghcr.io", port: 443, ...endpoint }], binaries: [{ path: "/**" }] };
    return () =>
      checkRegistry({ settings: { ceiling: { version: 1, network_policies: { entry } } } }, registry, direction);
  };
  const readOnly = { protocol: "rest", enforcement: "enforce", access: "read-only" };
  for (const allowed of [
    under({}, "ghcr.io", "push"),
    under(readOnly, "ghcr.io", "pull"),
    under({}, "docker.io", "pull"),
  ])
    expect(allowed).not.toThrow();
  for (const refused of [
    under(readOnly, "ghcr.io", "push"),
    under({}, "ghcr.io:5000", "pull"),
    under({}, "docker.io", "push"),
  ])
    expect(refused).toThrow("ceiling");
});

testWith("docker-registry", "busybox")(
  "a platform admin pulls as the operator only what one of them named",
  async () => {
    const [org, registry] = [await openOrg(), await startRegistry()];
    const [ada, image, workspace] = [await org.join("ada"), registry.put("private", buildImage()), "workspace"];
    await ada.call("workspaces.create");
    await ada.call("workspaces.update", { workspace, image });
    await refusal("permission_denied", org.admin.call("workspaces.rebuild", { workspace }));
    await org.admin.call("workspaces.update", { workspace, image });
    await org.admin.call("workspaces.rebuild", { workspace });
  },
);

test("an org's large records are bounded in all, and its usual ones are not held up by that", async () => {
  const { admin } = await openOrg();
  const env = Object.fromEntries(Array.from({ length: 25 }, (_, index) => [`A${index}`, "x".repeat(120_000)]));
  await admin.call("sandboxes.create", { name: "large", env, start: false });
  const forks = Array(30).fill({});
  expect(await refusal("limit_exceeded", admin.call("sandboxes.fork", { sandbox: "large", forks }))).toMatch("64 MiB");
  await admin.call("sandboxes.create");
});
