import fc from "fast-check";
import { expect, test } from "vitest";
import { withModel } from "../../src/egress/http/model-choice.ts";

const chosen = (text) => withModel(Buffer.from(text), "ours").toString();

test("any object keeps all but its own model", () => {
  const key = fc.oneof(fc.constantFrom("model", "MODEL", "models"), fc.string());
  const property = fc.property(fc.dictionary(key, fc.jsonValue()), fc.nat(2), (call, indent) => {
    const others = Object.entries(JSON.parse(JSON.stringify(call))).filter(([name]) => name.toLowerCase() !== "model");
    expect(JSON.parse(chosen(JSON.stringify(call, null, indent)))).toEqual({
      ...Object.fromEntries(others),
      model: "ours",
    });
  });
  fc.assert(property);
});

test("an escaped key is a key, and numbers keep their digits", () => {
  expect(chosen('{"\\u006dodel":"x","seed":12345678901234567890,"a":{"model":1}}')).toBe(
    '{"model":"ours","seed":12345678901234567890,"a":{"model":1}}',
  );
});

test.each(["", "[{}]", "{", '{"a":"}', "{} {}", "{]"])("%j is no object", (text) => {
  expect(() => chosen(text)).toThrow(/JSON object/);
});
