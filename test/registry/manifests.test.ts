import fc from "fast-check";
import { expect, test } from "vitest";
import { HoldfastError } from "../../src/api/errors.ts";
import { describeImage, parseManifest } from "../../src/image/manifest.ts";
import { BASE_LABEL, MAX_LAYERS } from "../../src/image/model.ts";
import { ARCHITECTURE, blobOf, buildIndex, OCI, writeLayout } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { digestOf } from "../support/tar.ts";
import { openClient, smallImage } from "./support.ts";

const described = ({ manifest, config }) => describeImage(manifest.bytes, config.bytes);
const changed = (change) => blobOf("", { ...JSON.parse(smallImage().manifest.bytes), ...change }).bytes;
const layer = (mediaType, more = {}) => ({ ...blobOf(mediaType, {}), ...more });
const TAR = `${OCI}.layer.v1.tar`;

test("a layer's chain id stands for all that is under it", () => {
  const image = smallImage({ count: 3, created: "2024-02-29T12:00:00.123456789+01:00" });
  const over = (under, at) => digestOf(`${under} ${digestOf(image.tars[at])}`);
  expect(described(image)).toMatchObject({
    layers: [over("", 0), over(over("", 0), 1), over(over(over("", 0), 1), 2)].map((chainId) => ({ chainId })),
    platform: `linux/${ARCHITECTURE}`,
    createdAt: "2024-02-29T11:00:00.123Z",
    overSystem: false,
  });
});

test("defaults are read as Docker reads them", () => {
  const none = { entrypoint: [], cmd: [], env: {}, user: "", workingDir: "" };
  for (const config of [null, { Env: null, Cmd: null, Entrypoint: [""], User: null, Labels: null }]) {
    const image = described(smallImage({ count: 0, config, created: "0001-01-01T00:00:00Z" }));
    expect([image.defaults, image.createdAt, image.layers]).toEqual([none, null, []]);
  }
  const Env = ["A=1", "UNSET", "=x", "B=a=b", "A=", "__proto__=p"];
  const config = {
    Env,
    Cmd: "a b",
    Entrypoint: ["e", ""],
    User: "1:2",
    WorkingDir: "/w",
    Labels: { [BASE_LABEL]: "system" },
  };
  const { defaults, overSystem } = described(smallImage({ config }));
  expect(defaults).toMatchObject({ entrypoint: ["e", ""], cmd: ["a b"], user: "1:2", workingDir: "/w" });
  expect(JSON.stringify(defaults.env)).toBe('{"A":"","B":"a=b","__proto__":"p"}');
  expect(overSystem).toBe(true);
});

test.each([
  [{ os: "windows" }, `is for windows/${ARCHITECTURE}, and this machine is linux/${ARCHITECTURE}`],
  [{ architecture: "arm", variant: "v7" }, "is for linux/arm/v7"],
  [{ os: undefined }, "names no operating system"],
  [{ rootfs: { diff_ids: [] } }, "has 2 layers, and its configuration 0"],
  [{ rootfs: { diff_ids: ["../a", "b"] } }, "diff_ids"],
  [{ config: { Env: ["A=\0"] } }, "its Env holds a NUL"],
  [{ config: { Cmd: ["a", null] } }, "its Cmd holds something that is not text"],
  [{ config: { User: 0 } }, "its User holds something that is not text"],
])("a configuration with %j is refused", (change, why) => {
  expect(() => described(smallImage(change))).toThrow(why);
});

test.each([
  ["schema 1", { schemaVersion: 1 }],
  ['artifact of type "application/vnd.cncf.helm', { config: layer("application/vnd.cncf.helm.config.v1+json") }],
  ['artifact of type "application/vnd.in-toto+json"', { layers: [layer("application/vnd.in-toto+json")] }],
  ["encrypted", { layers: [layer(`${TAR}+gzip+encrypted`)] }],
  ["foreign", { layers: [layer("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip")] }],
  [`the limit is ${MAX_LAYERS}`, { layers: Array(MAX_LAYERS + 1).fill(layer(TAR)) }],
  ["no valid digest", { layers: [layer(TAR, { digest: "sha256:../../x" })] }],
  ["not SHA-256", { layers: [layer(TAR, { digest: `sha512:${"a".repeat(128)}` })] }],
  ["no valid size", { layers: [layer(TAR, { size: -1 })] }],
  ["partly an index", { manifests: [] }],
  ["more than 4 MiB", { config: layer(`${OCI}.config.v1+json`, { size: 2 ** 30 }) }],
])("a manifest is refused with the words: %s", (why, change) => {
  expect(() => parseManifest(changed(change))).toThrow(why);
});

test("any JSON in any field gives an image or a clear refusal", () => {
  const [fields, settings] = ["mediaType layers config manifests", "os rootfs config created variant"].map((names) =>
    fc.dictionary(fc.constantFrom(...names.split(" ")), fc.jsonValue(), { maxKeys: 1 }),
  );
  fc.assert(
    fc.property(fields, settings, (inManifest, inConfig) => {
      const { manifest, config } = smallImage({ count: 1, bytes: 1, ...inConfig });
      try {
        const image = describeImage(blobOf("", { ...JSON.parse(manifest.bytes), ...inManifest }).bytes, config.bytes);
        expect(image.config).toEqual(config);
      } catch (error) {
        expect(error).toBeInstanceOf(HoldfastError);
      }
    }),
  );
});

const on = (architecture, variant, os = "linux") => ({ platform: { os, architecture, variant } });
const pullIndex = (entries) => openClient().pull(`oci:${writeLayout({ a: buildIndex(entries) })}`);

test("the plainest variant is chosen, through nested indexes, and never an attestation", async () => {
  const [ours, other] = [smallImage(), smallImage()];
  const attestation = [other, { annotations: { "vnd.docker.reference.type": "attestation-manifest" } }];
  const indexes = [
    [
      [other, on(ARCHITECTURE, "v9")],
      [other, on(ARCHITECTURE, "", "windows")],
      [ours, on(ARCHITECTURE)],
    ],
    [
      [other, on(ARCHITECTURE, "v9")],
      [ours, on(ARCHITECTURE, ARCHITECTURE === "arm64" ? "v8" : "v1")],
    ],
    [attestation, [smallImage({ architecture: "s390x" })], [ours]],
    [[buildIndex([[other, on("s390x")]])], [buildIndex([[ours, on(ARCHITECTURE)]])]],
  ];
  for (const entries of indexes) {
    expect(await pullIndex(entries)).toMatchObject({
      indexDigest: buildIndex(entries).digest,
      image: { manifest: ours.manifest },
    });
  }
});

test("an index with nothing for this machine lists what it has", async () => {
  const entries = [on("s390x"), on("arm", "v7"), on("unknown", "", "unknown")].map((where) => [smallImage(), where]);
  expect((await failureOf(pullIndex(entries))).message).toMatch(
    /^The image "oci:.*" is for linux\/s390x, linux\/arm\/v7, and this/,
  );
});

test("indexes that list indexes are followed only so far", async () => {
  const nested = (depth) => (depth === 0 ? smallImage() : buildIndex([[nested(depth - 1)]]));
  expect((await pullIndex([[nested(5)]])).image.layers).toHaveLength(2);
  expect(await failureOf(pullIndex([[nested(40)]]))).toMatchObject({ code: "limit_exceeded" });
});

test("large indexes that list indexes are not all held at once", async () => {
  const bulk = { annotations: { note: "x".repeat(3 * 1024 ** 2) } };
  const nested = (depth) => (depth === 0 ? smallImage() : buildIndex([[nested(depth - 1), bulk]]));
  expect((await pullIndex([[nested(2)]])).image.layers).toHaveLength(2);
  await expect(pullIndex([[nested(3)]])).rejects.toThrow("first 8 MiB of manifests");
});
