import fc from "fast-check";
import { expect, test } from "vitest";
import { parsePlace, placeText } from "../../src/policy/read/place.ts";

test.each([
  [" API.Example.com ", "api.example.com", null],
  ["db:5432", "db", 5432],
  ["**.example.com:443", "**.example.com", 443],
  ["*.Bücher.example", "*.xn--bcher-kva.example", null],
  ["10.0.0.5:80", "10.0.0.5", 80],
  ["[2001:DB8:0::1]:443", "2001:db8::1", 443],
  ["[2001:db8::1]", "2001:db8::1", null],
  ["2001:db8::1:443", "2001:db8::1:443", null],
  ["::ffff:10.0.0.5", "10.0.0.5", null],
  ["HTTPS://example.com/", "example.com", 443],
  ["http://example.com:8080", "example.com", 8080],
  ["postgres://db.example.com:5432", "db.example.com", 5432],
  ["host.holdfast.internal:3000", "host.holdfast.internal", 3000],
])("%s is the host %s and the port %s, and can be written back", (text, host, port) => {
  expect(parsePlace(text, "--allow")).toEqual({ host, port });
  expect(parsePlace(placeText(host, port), "--allow")).toEqual({ host, port });
});

test.each([
  ["", "Give one name"],
  ["a.test,b.test", "Give one name"],
  ["a.test.", "Remove the dot"],
  ["*:443", "--allow-internet"],
  ["*.com", "too many hosts"],
  ["https://example.com/v1", "policy file"],
  ["10.0.0.0/8", "allowed_ips"],
  ["0x7f.1", "four numbers"],
  ["fe80::1", "always refused"],
  ["ftp://example.com", "Write HOST:PORT"],
  ...["a:0", "a:65536", "a:", "a:80-90"].map((text) => [text, "from 1 to 65535"]),
  ...["localhost:3000", "http://127.0.0.1", "[::1]:80"].map((text) => [text, /--host-port.*host\.holdfast\.internal/]),
])("%j is refused with %s", (text, words) => {
  expect(() => parsePlace(text, "--allow")).toThrow(words);
  expect(() => parsePlace(text, "--allow")).toThrow(/^--allow cannot take/);
});

test("a password or a query in a pasted URL is not shown back", () => {
  for (const text of ["https://alice:hunter2@example.com", "https://example.com/?key=hunter2"]) {
    expect(() => parsePlace(text, "--allow")).toThrow(/^(?!.*hunter2).*example\.com/);
  }
});

test("any text is either refused as an invalid argument, or reads back the same", () => {
  const text = fc.string({ unit: fc.constantFrom(..."a1f.:[]*/é。% ", "::", "http://") });
  const property = fc.property(text, (written) => {
    let place: ReturnType<typeof parsePlace>;
    try {
      place = parsePlace(written, "--allow");
    } catch (error) {
      expect(error.code).toBe("invalid_argument");
      return;
    }
    expect(parsePlace(placeText(place.host, place.port), "--allow")).toEqual(place);
  });
  fc.assert(property, { numRuns: 3000 });
});
