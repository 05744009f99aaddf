// The resolver of the tests' own network. A name's first label, or else its second last, says what it has.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PUBLIC = "c01fc401";
// Servers with real names need port 443, so the files that run at once have an address each.
const [MODELS, GITHUB] = ["c01fc402", "c01fc403"];
const LOOPBACK = "7f000001";
const ZONES = {
  public: [PUBLIC],
  private: ["0a010005"],
  mixed: [PUBLIC, "0a010005"],
  anthropic: [MODELS],
  claude: [MODELS],
  openai: [MODELS],
  chatgpt: [MODELS],
  github: [GITHUB],
  // The sites that the docs name.
  ...Object.fromEntries(["example", "docker", "ghcr", "debian", "npmjs"].map((name) => [name, [PUBLIC]])),
  loopback: [LOOPBACK],
  six: ["2620004f800000000000000000000001"],
  mapped: [`00000000000000000000ffff${LOOPBACK}`],
  nat64: [`0064ff9b0000000000000000${LOOPBACK}`],
};

export default async function setUp() {
  const folder = fs.mkdtempSync(join(tmpdir(), "holdfast-"));
  const log = join(folder, "queries");
  process.env.HOLDFAST_TEST_QUERIES = log;
  fs.writeFileSync(log, "");
  const rebound = new Set();

  const addressesOf = (labels, size) => {
    const name = labels.join(".");
    if (labels[0] === "rebinding" && size === 4) return rebound.has(name) ? [LOOPBACK] : rebound.add(name) && [PUBLIC];
    return (ZONES[labels[0]] ?? ZONES[labels.at(-2)])?.filter((hex) => hex.length === 2 * size);
  };
  const server = createSocket("udp4", (query, client) => {
    const labels = [];
    let at = 12;
    for (; query[at]; at += query[at] + 1) labels.push(query.toString("latin1", at + 1, at + 1 + query[at]));
    fs.appendFileSync(log, `${labels.join(".")}\n`);
    const type = query[at + 2];
    const found = addressesOf(labels, type === 1 ? 4 : 16);
    const records = (found ?? []).map((hex) => [
      0xc0,
      12,
      0,
      type,
      0,
      1,
      0,
      0,
      0,
      0,
      0,
      hex.length / 2,
      ...Buffer.from(hex, "hex"),
    ]);
    const header = [query[0], query[1], 0x85, found ? 0x80 : 0x83, 0, 1, 0, records.length, 0, 0, 0, 0];
    server.send(
      Buffer.from([...header, ...query.subarray(12, at + 5), ...records.flat()]),
      client.port,
      client.address,
    );
  });
  await once(server.bind(53, "127.0.0.1"), "listening");
  return () => {
    server.close();
    fs.rmSync(folder, { recursive: true });
  };
}
