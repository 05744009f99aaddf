import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { JournalReader, JournalWriter } from "../../src/box/network/journal.ts";
import { tempFolder } from "../support/machine.ts";

const event = (port, detail = "") => ({ type: "network", host: "a.test", port, detail });
const ports = (events) => events.map(({ port }) => port);

test("the oldest events go, and a reader that keeps up misses none", () => {
  const folder = tempFolder();
  const path = join(folder, "events");
  const [writer, reader] = [new JournalWriter(path), new JournalReader(path)];
  const [all, heard] = [Array.from({ length: 2000 }, (_, at) => at), []];
  for (const port of all) {
    writer.append(event(port, "x".repeat(10_000)));
    if (port % 97 === 0) heard.push(...reader.next());
  }
  expect(ports([...heard, ...reader.next()])).toEqual(all);
  const kept = ports(new JournalReader(path).next());
  expect(kept).toEqual(all.slice(-kept.length));
  expect(kept.length).toBeGreaterThan(400);
  expect(kept.length).toBeLessThan(850);
  expect(fs.readdirSync(folder)).toEqual(["events", "events.1"]);
});

test("half a line waits for its rest, and a damaged or newer one hides no other", () => {
  const path = join(tempFolder(), "events");
  const reader = new JournalReader(path);
  fs.writeFileSync(path, '{"version":1,"po\n{"version":2,"port":0}\n{"version":1,"port":1}\n{"version":1,');
  expect(ports(reader.next())).toEqual([1]);
  fs.appendFileSync(path, '"port":2}\n');
  expect(ports(reader.next())).toEqual([2]);
});

test("a box that has gone is no failure for its writer", () => {
  const path = join(tempFolder(), "gone/events");
  new JournalWriter(path).append(event(1));
  expect(new JournalReader(path).next()).toEqual([]);
});
