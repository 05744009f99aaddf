import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalRegistry, parseImageName } from "../../src/image/reference.ts";
import { joined, mostly, oneOf, valueOrRefusal } from "./support.ts";

const stray = fc.oneof(
  fc.constantFrom(..." \t\n\u00a0\u212a\u017f@%\\#?"),
  fc.string({ unit: "binary", maxLength: 1 }),
);
const text = (words: string, most: number) => joined(mostly(oneOf(words), stray, 15), most, 1);
const maybe = (part) => fc.oneof(fc.constant(""), part);
const HEX = "ab12".repeat(16);

const host = text("a B . . - docker.io index.docker.io localhost 0x7f 1 [::1] [ ] xn-- :5000 :0443 :0 :", 4);
const inRegistry = fc.tuple(
  maybe(oneOf("docker:// https:// u:p@")),
  maybe(host.map((name) => `${name}/`)),
  text(`a a 1 library/ / . _ __ - oci docker sha256 ${HEX}`, 5),
  maybe(text(`v 1 . - _ ${HEX}`, 3).map((tag) => `:${tag}`)),
  maybe(oneOf(`@sha256:${HEX} @sha256:${HEX} @sha512:${HEX} @`)),
);
const inFiles = fc.tuple(oneOf("oci: oci-archive: docker-archive: rootfs:"), text("/no-such /no-such / . .. : a", 6));
const names = fc.oneof(inRegistry, inRegistry, inFiles).map((parts) => parts.join(""));

test("any text is refused, or is a name whose spellings parse to that same name", async () => {
  const property = fc.asyncProperty(names, async (given) => {
    const name = await valueOrRefusal(() => parseImageName(given));
    if (name) expect([name.text, name.short].map(parseImageName)).toEqual([name, name]);
  });
  await fc.assert(property);
});

test("a name in a registry makes a URL that leads to its repository, and to no other place", async () => {
  const property = fc.asyncProperty(names, async (given) => {
    const name = await valueOrRefusal(() => parseImageName(given));
    if (name?.kind !== "registry") return;
    const path = `/v2/${name.repository}/manifests/${name.digest ?? name.tag}`;
    expect(new URL(`https://${name.registry}${path}`)).toMatchObject({ pathname: path, username: "", search: "" });
    expect(canonicalRegistry(name.registry)).toBe(name.registry);
  });
  await fc.assert(property);
});

test.each(["oci:/no-such /", "rootfs:/no-such /."])(
  "the path in %j keeps its last space when it is read again",
  (given) => {
    expect(parseImageName(parseImageName(given).text).path).toBe("/no-such ");
  },
);
