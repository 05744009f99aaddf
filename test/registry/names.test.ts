import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { asRegistryName, parseImageName } from "../../src/image/reference.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";

const DIGEST = `sha256:${"ab".repeat(32)}`;

test.each([
  ["alpine", "docker.io/library/alpine:latest", "alpine:latest"],
  [" alpine:3.20\r\n", "docker.io/library/alpine:3.20", "alpine:3.20"],
  ["docker://index.docker.io/alpine", "docker.io/library/alpine:latest", "alpine:latest"],
  ["team/a__b.c--d:V_1", "docker.io/team/a__b.c--d:V_1", "team/a__b.c--d:V_1"],
  ["library/a/b", "docker.io/library/a/b:latest", "library/a/b:latest"],
  [`node@${DIGEST}`, `docker.io/library/node@${DIGEST}`, `node@${DIGEST}`],
  [`node:22@${DIGEST}`, `docker.io/library/node:22@${DIGEST}`, `node:22@${DIGEST}`],
  ["localhost:5000", "docker.io/library/localhost:5000", "localhost:5000"],
  ["localhost/x", "localhost/x:latest"],
  ["localhost:5000/x", "localhost:5000/x:latest"],
  ["GHCR.io/a/b/c:1", "ghcr.io/a/b/c:1"],
  ["[::1]:5000/x:1", "[::1]:5000/x:1"],
  ["docker.io/a.b/c", "docker.io/a.b/c:latest"],
  ["library/oci", "docker.io/library/oci:latest"],
  ["my.app:1", "docker.io/library/my.app:1", "my.app:1"],
])("%j is %s", (given, text, short = text) => {
  expect(parseImageName(given)).toMatchObject({ kind: "registry", text, short });
});

test.each([
  [" ", "is empty"],
  ["Alpine", 'lower case. Write "alpine"'],
  ["Team/app", 'Write "team/app"'],
  ["alpine :3", "a space"],
  ["alpine:", "a tag is"],
  ["alpine:-x", "a tag is"],
  [`alpine:${"x".repeat(129)}`, "a tag is"],
  [`a.io/${"x".repeat(256)}`, "longer than 255"],
  ["x".repeat(9000), "longer than 8192"],
  ["alpine@sha256:abc", "64 lower-case hex"],
  [DIGEST, "only a digest"],
  ["https://ghcr.io/a/b", "Leave out the scheme"],
  ["./image.tar", "it is a path"],
  ["a.io/x/../y", "a repository is"],
  ["a.io//x", "a repository is"],
  ["a.io:99999/x", "HOST:PORT"],
  ["[1:2]/x", "in brackets"],
  ["a\x1b[2J", "control character"],
  ["oci:", "no path"],
])("%j is refused", (given, why) => {
  expect(() => parseImageName(given)).toThrow(why);
});

test.each(["https://ada:hunter2@a.io/x", "ada:hunter2@a.io/x"])("the password in %s is not repeated", (given) => {
  expect(() => parseImageName(given)).toThrow(/^"(https:\/\/)?…@a.io\/x" is not/);
});

test("both spellings of any name parse to that name", () => {
  const piece = fc.constantFrom(
    ..."a oci rootfs library localhost docker.io sha256 5000 . / / : - _".split(" "),
    `@${DIGEST}`,
  );
  const names = fc.array(piece, { maxLength: 7 }).map((pieces) => asRegistryName(pieces.join("")));
  fc.assert(
    fc.property(names.filter(Boolean), (name) => {
      expect([name.text, name.short].map(parseImageName)).toEqual([name, name]);
    }),
    { numRuns: 2000 },
  );
});

test("a local name has an absolute path, which may hold colons", () => {
  const folder = writeFiles(tempFolder(), { "at 12:30/x.tar": "", "plain/index.json": "" });
  const archive = join(folder, "at 12:30/x.tar");
  const cases = [
    ["oci:here", join(process.cwd(), "here"), null],
    [`oci:${folder}/plain/:v1`, join(folder, "plain"), "v1"],
    [`oci-archive:${archive}`, archive, null],
    [`docker-archive:${archive}:localhost:5000/a/b:1`, archive, "localhost:5000/a/b:1"],
    ["docker-archive:/missing.tar:a/b:1", "/missing.tar", "a/b:1"],
    ["rootfs:/missing:x", "/missing:x", null],
  ];
  for (const [given, path, selector] of cases) {
    const name = parseImageName(given);
    expect(name).toMatchObject({ kind: given.split(":")[0], path, selector });
    expect(parseImageName(name.text)).toEqual(name);
  }
});
