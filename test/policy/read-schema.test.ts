// The schema for editors, and the manual, against the reader.
import * as fs from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { readProviderText } from "../../src/policy/providers/read.ts";
import { POLICY_FORMAT } from "../../src/policy/read/format.ts";
import { readPolicyText } from "../../src/policy/read/read.ts";
import { samples, withEndpoints } from "./read-support.ts";

const doc = (name) => fs.readFileSync(join(import.meta.dirname, "../../docs", name), "utf8");
const schema = JSON.parse(doc("policy.schema.json"));
const accepts = new Ajv({ strictTypes: false }).compile(schema);

function readerKeys({ fields = {}, inner }) {
  if (inner) return readerKeys(inner.shape);
  return Object.entries(fields).flatMap(([key, shape]) => [key, ...readerKeys(shape).map((rest) => `${key}.${rest}`)]);
}

function schemaKeys({ $ref, properties = {}, items, additionalProperties, anyOf = [] }) {
  const inner = $ref ? schema.definitions[$ref.split("/").at(-1)] : items || additionalProperties || anyOf.at(-1);
  if (inner) return schemaKeys(inner);
  return Object.entries(properties).flatMap(([key, part]) => [
    key,
    ...schemaKeys(part).map((rest) => `${key}.${rest}`),
  ]);
}

test("the schema has exactly the keys that the reader knows", () => {
  expect(schemaKeys(schema).sort()).toEqual(readerKeys(POLICY_FORMAT.root).sort());
});

for (const { name, bytes } of samples("policies").filter(({ isValid }) => isValid)) {
  test(`the schema accepts ${name}`, () => {
    expect(accepts(parse(bytes.toString())) || accepts.errors).toBe(true);
  });
}

test.each([
  "process: {}",
  "version: 2",
  "version: 1\ninference: {}",
  "version: 1\nprocess: { run_as_user: root }",
  "version: 1\nfilesystem_policy: { read_only: [usr] }",
  "version: 1\nlandlock: { compatibility: hard }",
  "version: 1\nnetwork_policies: { _provider_a: {} }",
  "version: 1\nnetwork_policies: { a: { binaries: [/usr/bin/curl] } }",
  withEndpoints("host: a"),
  withEndpoints("port: 1"),
  withEndpoints("host: a, port: 65536"),
  withEndpoints("host: a, port: 1, acess: full"),
  withEndpoints("host: a, port: 1, enforcement: block"),
  withEndpoints("host: a, port: 1, rules: [{ method: GET }]"),
  withEndpoints("host: a, port: 1, access: full, rules: [{ allow: { method: GET } }]"),
])("the schema and the reader both refuse %j", (text) => {
  expect([accepts(parse(text)), readPolicyText(text).policy]).toEqual([false, null]);
});

test("the manual names every key, and its examples load with no finding", () => {
  const manual = doc("policy.md");
  const keys = readerKeys(POLICY_FORMAT.root).map((key) => key.split(".").at(-1));
  expect(keys.filter((key) => !new RegExp(`\`[^\`\n]*\\b${key}\\b[^\`\n]*\``).test(manual))).toEqual([]);
  const [policy, profile] = [...manual.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text);
  expect([readPolicyText(policy).findings, readProviderText(profile).findings]).toEqual([[], []]);
  expect(accepts(parse(policy))).toBe(true);
});
