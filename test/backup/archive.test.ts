// Backups that are not to be trusted.
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { expect, test } from "vitest";
import { entriesIn, survey } from "../../src/gateway/backup/archive.ts";
import { framesOf } from "../../src/gateway/backup/entries.ts";
import { encrypterFor } from "../../src/gateway/backup/envelope.ts";
import { writeFrames } from "../../src/gateway/backup/frames.ts";
import { MIGRATIONS } from "../../src/store/migrations.ts";
import { ROOT, tempFolder } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf } from "../support/streams.ts";

const WHOLE = fs.readFileSync(join(ROOT, "test/stored/0.1.0/backup"));
const MANIFEST = { type: "manifest", createdAt: "2030-01-01T00:00:00Z", schema: MIGRATIONS.length };
const KEY = [{ type: "file", path: "keys/gateway" }, "a key"];
const ORG = "0123456789ab";

const check = (bytes, identities?) => survey(entriesIn(Readable.from([bytes]), { identities }));
const codeOf = async (bytes, identities?) => (await failureOf(check(bytes, identities))).code;

function backupOf(...entries) {
  async function* frames() {
    for (const [entry, body = ""] of entries) yield* framesOf(entry, [Buffer.from(body)]);
  }
  return buffer(writeFrames(frames()));
}

test("no byte can be changed, lost or added", async () => {
  expect((await check(WHOLE)).orgs).toHaveLength(2);
  const small = await backupOf([MANIFEST], KEY);
  await check(small);
  for (let at = 0; at < small.length; at++) {
    const changed = Buffer.from(small);
    changed[at] ^= 0x10;
    for (const bytes of [changed, small.subarray(0, at)])
      expect(await codeOf(bytes), `at ${at}`).toBe(at < 20 ? "invalid_argument" : "corrupt");
  }
  expect(await codeOf(Buffer.concat([small, small]))).toBe("corrupt");
});

test("one that is cut short changes nothing", async () => {
  const cli = openCli(tempFolder());
  const { status, stderr } = await cli.with({ input: WHOLE.subarray(0, -1) }, "restore -");
  expect([status, stderr]).toEqual([125, expect.stringMatching("is cut short")]);
  expect(fs.readdirSync(cli.home).sort()).toEqual(["bin", "gateway.lock"]);
  expect((await cli("backup -")).stderr).toMatch("has no gateway's key");
});

test("a newer release's is refused by name", async () => {
  expect(await codeOf(Buffer.concat([Buffer.from("holdfast-backup 002\n"), WHOLE.subarray(20)]))).toBe("unsupported");
  const newer = await backupOf(
    [{ ...MANIFEST, schema: MIGRATIONS.length + 1 }],
    [{ type: "table", name: "novelties" }],
  );
  expect(await codeOf(newer)).toBe("unsupported");
});

test("it can name no path but those that a backup has", async () => {
  const user = { uid: 0, gid: 0 };
  const volume = { type: "volume", orgId: ORG, pool: "default", name: "v", size: null, user, claimed: true };
  const cases = [
    [{ type: "file", path: `orgs/${ORG}/images/names/a+/b.json` }, { path: `orgs/${ORG}/images/names/../../b.json` }],
    [{ type: "file", path: `orgs/${ORG}/keys/secrets` }, { path: "bin/keeper" }],
    ...[{ name: ".." }, { orgId: "../.." }].map((bad) => [{ ...volume, createdAt: MANIFEST.createdAt }, bad]),
  ];
  for (const [good, bad] of cases) {
    await check(await backupOf([MANIFEST], KEY, [good]));
    expect(await codeOf(await backupOf([MANIFEST], KEY, [{ ...good, ...bad }]))).toBe("corrupt");
  }
  const withOrg = (id) => backupOf([MANIFEST], [{ type: "table", name: "orgs" }, `{"id":"${id}"}\n`], KEY);
  await check(await withOrg(ORG));
  expect(await codeOf(await withOrg("../.."))).toBe("corrupt");
});

test("an encrypted one needs its identity, and all of its bytes", async () => {
  const [identity, other] = [await generateX25519Identity(), await generateX25519Identity()];
  const sealed = await buffer(await encrypterFor([await identityToRecipient(identity)])(Readable.from([WHOLE])));
  expect((await check(sealed, `# a remark\n${other}\n${identity}\n`)).orgs).toHaveLength(2);
  const refusals = [[sealed], [sealed, "no key"], [sealed, other], [sealed.subarray(0, -1), identity]];
  expect(await Promise.all(refusals.map((given) => codeOf(...given)))).toEqual([
    "invalid_argument",
    "invalid_argument",
    "permission_denied",
    "corrupt",
  ]);
  expect(() => encrypterFor([identity])).toThrow(/^A recipient is the public key[^-]*age-keygen[^-]*$/);
});
