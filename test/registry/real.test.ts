// Against Debian's docker-registry, with skopeo as the other party.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { parseImageName } from "../../src/image/reference.ts";
import { tempFolder, testWith } from "../support/machine.ts";
import { ARCHITECTURE, buildImage, buildIndex, startRegistry, writeLayout } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { digestOf } from "../support/tar.ts";
import { AUTHORITY, basic, certificateFor, openClient, skopeo, smallImage, tokenServer } from "./support.ts";

const test = testWith("docker-registry", "skopeo", "htpasswd", "busybox", "zstd");
const signedIn = ({ host }, user, password) => ({ auths: { [host]: { auth: basic(user, password) } } });

test("an image is pulled by tag and by digest, and no layer twice", async () => {
  const [registry, image, client] = [await startRegistry(), smallImage(), openClient()];
  const name = registry.put("team/app:1", image);
  const source = await client.pull(name);
  expect(source).toMatchObject({ indexDigest: null, names: [], image: { manifest: image.manifest } });
  client.expectToHold(image);

  registry.put("team/app:1", smallImage());
  expect((await client.pull(`${name}@${image.digest}`)).image).toEqual(source.image);
  await expect.poll(registry.requests).toContain(`GET /v2/team/app/manifests/${image.digest} 200`);
  expect(registry.requests().filter((line) => line.includes("/blobs/"))).toHaveLength(image.blobs.length);
});

test("what skopeo pushes in Docker's format is pulled", async () => {
  const [registry, image] = [await startRegistry(), buildImage({ config: { Cmd: ["sh"] } })];
  const name = `${registry.host}/busybox:1`;
  await skopeo(
    "copy",
    "--format=v2s2",
    "--dest-tls-verify=false",
    `oci:${writeLayout({ a: image })}`,
    `docker://${name}`,
  );
  expect((await openClient().pull(name)).image).toMatchObject({
    manifest: { mediaType: "application/vnd.docker.distribution.manifest.v2+json" },
    layers: [{ diffId: digestOf(image.tars[0]) }],
    defaults: { cmd: ["sh"] },
  });
});

test("this machine's image is taken from an index, whose digest can be pinned", async () => {
  const [registry, ours, client] = [await startRegistry(), smallImage(), openClient()];
  const on = (architecture) => ({ platform: { os: "linux", architecture } });
  const index = buildIndex([
    [smallImage({ architecture: "s390x" }), on("s390x")],
    [ours, on(ARCHITECTURE)],
  ]);
  const name = registry.put("multi:1", index);
  for (const each of [name, `${name}@${index.digest}`]) {
    expect(await client.pull(each)).toMatchObject({ indexDigest: index.digest, image: { manifest: ours.manifest } });
  }
  expect(client.blobs.list().sort()).toEqual([...ours.blobs, ours.manifest].map(({ digest }) => digest).sort());
});

test("a missing image is named", async () => {
  const { host } = await startRegistry();
  expect(await failureOf(openClient().pull(`${host}/nothing:2`))).toMatchObject({
    code: "not_found",
    message: `${host} has no image nothing:2. Check its name and tag.`,
  });
});

test("a private authority is trusted only once it is named, in any of the usual places", async () => {
  const [registry, image] = [await startRegistry({ tls: certificateFor("127.0.0.1") }), smallImage()];
  const name = registry.put("app:1", image);
  const refusal = await failureOf(
    openClient({ trusts: false, env: { HOLDFAST_INSECURE_REGISTRIES: registry.host } }).pull(name),
  );
  expect(refusal.message).toMatch(/certificate of 127.0.0.1:\d+ is not trusted.*certs\.d.*NODE_EXTRA_CA_CERTS/);

  const { home } = openClient();
  const inCertsD = (folder) => ({ files: { [`${folder}/certs.d/${registry.host}/ca.crt`]: AUTHORITY.certificate } });
  const inVariable = (variable) => ({ env: { [variable]: join(home, "ca.pem") } });
  for (const how of [
    ...[".docker", ".config/docker", "etc"].map(inCertsD),
    ...["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].map(inVariable),
  ]) {
    const client = openClient({ trusts: false, ...how });
    await client.pull(name);
    client.expectToHold(image);
  }
});

test("a password opens a registry, and a wrong one is not shown", async () => {
  const password = "pä:ss word";
  const registry = await startRegistry({ tls: certificateFor("127.0.0.1"), users: { ada: password } });
  const name = registry.put("app:1", smallImage());
  const client = openClient({ docker: signedIn(registry, "ada", password) });
  const source = await client.pull(name);
  expect(await client.push(source, `${registry.host}/copy:1`)).toBe(source.image.manifest.digest);

  const anonymous = await failureOf(openClient().pull(name));
  expect(anonymous).toMatchObject({ code: "permission_denied" });
  expect(anonymous.message).toContain(`or sign in with \`docker login ${registry.host}\``);
  const wrong = await failureOf(openClient({ docker: signedIn(registry, "ada", "hunter2") }).pull(name));
  expect(wrong.message).toContain("sign in again");
  expect(wrong.message).not.toContain("hunter2");
});

test("tokens are had with nothing, a password or an identity token, and give only their rights", async () => {
  const tokens = await tokenServer(({ user, password, refreshToken }, repository) => {
    if (password === "right" || refreshToken === "a+b&c") return ["pull", "push"];
    return user || refreshToken ? null : repository === "public" ? ["pull"] : [];
  });
  const registry = await startRegistry({ tls: certificateFor("127.0.0.1"), auth: tokens.auth });
  const [open, closed] = ["public:1", "private:1"].map((name) => registry.put(name, smallImage({ count: 5 })));

  const stranger = openClient();
  const source = await stranger.pull(open);
  expect(tokens.requests).toHaveLength(1);
  expect((await failureOf(stranger.pull(closed))).message).toContain("has no private, or does not let you pull it");
  expect((await failureOf(stranger.push(source, open))).message).toContain("does not let you push to public");

  const withToken = (identitytoken) => ({ auths: { [registry.host]: { identitytoken } } });
  for (const docker of [signedIn(registry, "ada", "right"), withToken("a+b&c")]) {
    const client = openClient({ docker });
    const pulled = await client.pull(closed);
    expect(await client.push(pulled, `${registry.host}/new:1`)).toBe(pulled.image.manifest.digest);
  }
  for (const docker of [signedIn(registry, "ada", "wrong"), withToken("old")]) {
    expect((await failureOf(openClient({ docker }).pull(closed))).message).toContain("sign in again");
  }
});

test.each(["gzip", "zstd", "none"])("skopeo reads back what is pushed with %s layers", async (compression) => {
  const [registry, image, client] = [await startRegistry(), buildImage({ compression }), openClient()];
  const source = await client.pull(`oci:${writeLayout({ a: image })}`);
  const [name, progress] = [`${registry.host}/a/b:c`, []];
  expect(await client.push(source, name, { onProgress: (each) => progress.push(each) })).toBe(image.digest);
  expect([...new Set(progress.map(({ phase }) => phase))]).toEqual(["waiting", "uploading", "done"]);
  const [{ digest, size }] = image.layers;
  expect(progress.at(-1)).toEqual({ image: name, layer: digest, phase: "done", bytes: size, totalBytes: size });

  const copy = tempFolder();
  await skopeo("copy", "--src-tls-verify=false", `docker://${name}`, `dir:${copy}`);
  expect(digestOf(fs.readFileSync(join(copy, "manifest.json")))).toBe(image.digest);
  expect(digestOf(fs.readFileSync(join(copy, digest.slice(7))))).toBe(digest);
});

test("a push uploads nothing that the repository has, or can mount from where it was pulled", async () => {
  const tokens = await tokenServer((_who, repository) => (repository === "barred" ? null : ["pull", "push"]));
  const [registry, image, client] = [await startRegistry({ auth: tokens.auth }), smallImage(), openClient()];
  const from = registry.put("base:1", image);
  const source = await client.pull(from);
  const uploadsOf = async (repository, options) => {
    await client.push(source, `${registry.host}/${repository}:2`, options);
    await expect.poll(registry.requests).toContain(`PUT /v2/${repository}/manifests/2 201`);
    return registry.requests().filter((line) => line.startsWith(`PUT /v2/${repository}/blobs/`)).length;
  };
  expect(await uploadsOf("apart")).toBe(3);
  expect(await uploadsOf("base")).toBe(0);
  expect(await uploadsOf("mounted", { from: parseImageName(from) })).toBe(0);
  expect(await uploadsOf("unknown", { from: parseImageName(`${registry.host}/elsewhere`) })).toBe(3);
  expect(await uploadsOf("refused", { from: parseImageName(`${registry.host}/barred`) })).toBe(3);
});
