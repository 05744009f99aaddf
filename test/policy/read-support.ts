import * as fs from "node:fs";
import { join } from "node:path";

// Other people's files, which are not part of this project. Where they are absent, their tests are not registered.
const SAMPLES = join(import.meta.dirname, "../../../shared/policies");

/** Each with whether its list calls it valid. */
export function samples(kind: "policies" | "providers") {
  const list = join(SAMPLES, "SOURCES.tsv");
  const rows = fs.existsSync(list) ? fs.readFileSync(list, "utf8").trim().split("\n").slice(1) : [];
  return rows
    .map((row) => ({ name: row.split("\t")[0], isValid: !row.includes("not valid as is") }))
    .filter(({ name }) => name.startsWith("providers/") === (kind === "providers"))
    .map((sample) => ({ ...sample, bytes: fs.readFileSync(join(SAMPLES, sample.name)) }));
}

/** A policy with these endpoints, each given as the inside of a YAML flow map. The first is on line 6. */
export function withEndpoints(...endpoints: string[]) {
  const lines = endpoints.map((endpoint) => `      - { ${endpoint} }\n`);
  return `version: 1\nnetwork_policies:\n  api:\n    binaries: [{ path: /usr/bin/curl }]\n    endpoints:\n${lines.join("")}`;
}

/** Takes the "§" out of a text, and gives the position that it marked. */
export function marked(text: string) {
  const before = text.slice(0, text.indexOf("§")).split("\n");
  return { text: text.replace("§", ""), line: before.length, column: before.at(-1).length + 1 };
}
