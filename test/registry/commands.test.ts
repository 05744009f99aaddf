// The commands for images, from end to end.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { describeImage } from "../../src/image/manifest.ts";
import { deferred } from "../../src/support/async.ts";
import { openRuntime, tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { buildImage, busyboxLayer, startRegistry, writeLayout } from "../support/registry.ts";
import { digestOf, tarOf } from "../support/tar.ts";
import { openTerminal } from "../support/terminal.ts";
import { AUTHORITY, basic, certificateFor, scriptedRegistry, skopeo, smallImage } from "./support.ts";

const test = testWith("docker-registry", "skopeo", "htpasswd", "busybox");
const idOf = ({ digest }) => digest.slice(7, 19);

test("a box runs an image from a private registry, which is pulled the first time only", async () => {
  const registry = await startRegistry({ tls: certificateFor("127.0.0.1"), users: { ada: "secret" } });
  const layers = [busyboxLayer(), [{ path: "greeting", contents: "hello\n" }]];
  const name = registry.put("app:1", buildImage({ layers, config: { Cmd: ["cat", "/greeting"] } }));
  const DOCKER_CONFIG = writeFiles(tempFolder(), { [`certs.d/${registry.host}/ca.crt`]: AUTHORITY.certificate });
  const cli = openCli(tempHome(), { DOCKER_CONFIG });
  expect(await cli("run --image", name)).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("docker login"),
  });

  writeFiles(DOCKER_CONFIG, {
    "config.json": JSON.stringify({ auths: { [registry.host]: { auth: basic("ada", "secret") } } }),
  });
  expect(await cli("run --image", name)).toEqual({
    status: 0,
    stdout: "hello\n",
    stderr: expect.stringContaining("2 layers"),
  });
  fs.rmSync(join(DOCKER_CONFIG, "config.json"));
  expect(await cli("run --image", name)).toEqual({ status: 0, stdout: "hello\n", stderr: "" });
});

test("images are pulled, listed, tagged, pushed, removed and pruned", async () => {
  const [registry, cli, one, two] = [await startRegistry(), openCli(), smallImage(), smallImage()];
  const [first, second, copy] = [registry.put("one:1", one), `oci:${writeLayout({ two })}`, `${registry.host}/copy:1`];
  expect(await cli("pull -q", first, `${registry.host}/missing`, second)).toEqual({
    status: 125,
    stdout: `${first} ${one.digest}\n${second} ${two.digest}\n`,
    stderr: expect.stringMatching(/^holdfast: .* has no image missing:latest.*\n$/),
  });
  expect(await cli("tag", idOf(two), copy)).toEqual({ status: 0, stdout: "", stderr: "" });
  expect((await cli.json("images --json")).map(({ name }) => name)).toEqual([copy, first, second]);
  expect((await cli("images -q")).stdout).toBe(`${idOf(two)}\n${idOf(one)}\n`);
  expect((await cli("images")).stdout).toMatch(
    new RegExp(`^NAME +ID +CREATED +SIZE +LAYERS\n${copy} +${idOf(two)} .* KiB +2\n`),
  );

  expect(await cli("push", copy)).toMatchObject({ status: 0, stdout: `${two.digest}\n` });
  expect(await cli("push -q", first, `${registry.host}/other:2`)).toEqual({
    status: 0,
    stdout: `${one.digest}\n`,
    stderr: "",
  });
  expect(await skopeo("inspect", "--raw", "--tls-verify=false", `docker://${copy}`)).toBe(
    two.manifest.bytes.toString(),
  );

  await cli("create --image", first, "-- true");
  expect(await cli("rmi", first, copy)).toMatchObject({ status: 125, stdout: `${copy}\n` });
  expect((await cli("prune --all")).stdout).toMatch(new RegExp(`^Removed ${second}\nFreed .* KiB\\.\n$`));
  expect(await cli("rmi --force", first)).toMatchObject({ status: 0 });
  expect(await cli.json("prune --json")).toEqual({ images: [], freedBytes: 0 });
});

/** Sends half of the image's first layer, and the rest of it only once `release` is called. */
async function halting(image) {
  const [layer, gate] = [image.layers[0], deferred()];
  const half = layer.size >> 1;
  const registry = await scriptedRegistry(image, (_request, response, { blob, count, answer }) => {
    if (blob !== layer || count > 1) return answer();
    answer({ most: half, stall: true });
    gate.promise.then(() => response.end(layer.bytes.subarray(half)));
  });
  return { ...registry, layer, half, release: gate.resolve };
}

test("a pull that is killed leaves no image, and the next goes on from its last byte", async () => {
  const [registry, cli] = [await halting(smallImage({ bytes: 300_000 })), openCli()];
  const pulling = cli.start("pull", registry.name);
  const drafts = () =>
    fs
      .readdirSync(cli.home, { recursive: true })
      .filter((path) => path.endsWith(`partial/${registry.layer.digest.slice(7)}`));
  await expect.poll(() => drafts().map((path) => fs.statSync(join(cli.home, path)).size)).toEqual([registry.half]);
  pulling.child.kill("SIGKILL");
  await pulling.done;
  expect(await cli.json("images --json")).toEqual([]);

  expect(await cli("pull", registry.name)).toMatchObject({ status: 0 });
  expect(registry.requestsFor(registry.layer).map(({ headers }) => headers.range)).toEqual([
    undefined,
    `bytes=${registry.half}-`,
  ]);
  expect([drafts(), (await cli.json("images --json")).length]).toEqual([[], 1]);
});

test("a terminal shows bars while a run pulls, and then one line above the command's output", async () => {
  const [registry, terminal] = [await halting(buildImage()), await openTerminal(tempHome())];
  await terminal.enter(`holdfast run -it --image ${registry.name} -- echo ready`, /downloading \[={14,15} +\]/);
  registry.release();
  await terminal.shows(/echo ready\n\S+: 1 layer, [\d.]+ \w+\nready\nhost>$/);
});

test("500 creates, and other processes beside them, download an image once", async () => {
  const image = smallImage({ count: 3 });
  const [registry, cli] = [await halting(image), openCli()];
  const runtime = await openRuntime(cli.home);
  const creating = Array.from({ length: 500 }, () => runtime.create({ image: registry.name, cmd: ["true"] }));
  const pulls = [1, 2, 3].map(() => cli("pull", registry.name));
  const manifestRequests = () => registry.requests.filter(({ url }) => url.includes("/manifests/")).length;
  await expect.poll(() => registry.requestsFor(registry.layer).length).toBe(1);
  registry.release();
  await Promise.all(creating);
  expect((await Promise.all(pulls)).map(({ status }) => status)).toEqual([0, 0, 0]);
  expect(image.layers.map((layer) => registry.requestsFor(layer).length)).toEqual([1, 1, 1]);
  expect(manifestRequests()).toBeLessThanOrEqual(4);
});

test("an image cannot have another's layer unpacked over the wrong files", async () => {
  const runtime = await openRuntime();
  const nameOf = (image) => `oci:${writeLayout({ image })}`;
  const under = [[...busyboxLayer(), { path: "old", contents: "1" }], [{ path: "other", contents: "2" }]];
  const [base, deletion] = [buildImage({ layers: under }), tarOf([{ path: ".wh.old", contents: "" }])];
  const listing = async (image) => (await runtime.run(["ls", "/"], { image: nameOf(image) })).stdout.split("\n");
  expect(await listing(base)).toContain("old");

  const { chainId } = describeImage(base.manifest.bytes, base.config.bytes).layers[1];
  const forged = buildImage({ layers: [[], deletion], rootfs: { diff_ids: [chainId, digestOf(deletion)] } });
  const outcome = await runtime.images.pull(nameOf(forged)).catch((error) => error);
  expect(await listing(buildImage({ layers: [...under, deletion] }))).not.toContain("old");
  expect(outcome).toMatchObject({ code: "corrupt" });
});
