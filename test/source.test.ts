// Rules on the shape of the source.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/machine.ts";

// Each may import only from those after it.
const LAYERS = [
  "index.ts",
  "cli",
  "gateway",
  "pool",
  "mcp",
  "ssh",
  "store",
  "agent",
  "hosts",
  "remote",
  "box",
  "egress",
  "policy",
  "image",
  "keeper",
  "support",
  "api",
  "package-root.ts",
];

/** The text of each script under these folders, by its path. */
function scriptsUnder(...folders) {
  const scripts = folders.flatMap((folder) =>
    fs.readdirSync(join(ROOT, folder), { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return entry.name === "node_modules" ? [] : [...scriptsUnder(path)];
      return /\.(tsx?|[cm]?js)$/.test(path) ? [[path, fs.readFileSync(join(ROOT, path), "utf8")]] : [];
    }),
  );
  return new Map(scripts);
}

const SOURCE = scriptsUnder("src", "web");

/** Each relative import under a folder, as the file that has it and the file that it names. */
function importsUnder(folder) {
  const files = [...SOURCE].filter(([path]) => path.startsWith(`${folder}/`));
  const imports = files.flatMap(([path, text]) =>
    [...text.matchAll(/(?:from |import\()"(\.[^"]*)"/g)].map(([, target]) => [path, join(dirname(path), target)]),
  );
  expect(imports.length).toBeGreaterThan(files.length);
  return imports;
}

test("imports point down the layers, never up", () => {
  const depthOf = (path) => LAYERS.indexOf(path.split("/")[1]);
  expect(importsUnder("src").filter(([from, to]) => depthOf(from) < 0 || depthOf(from) > depthOf(to))).toEqual([]);
});

test("the page takes nothing from the rest of the source but the API's declarations", () => {
  const imports = importsUnder("web");
  expect(imports.filter(([, to]) => !/^(web|src\/api)\//.test(to))).toEqual([]);
});

test("no file's imports lead back to it, but for types", () => {
  const [cleared, circles] = [new Set(), []];
  function follow(path, trail) {
    if (trail.includes(path)) circles.push(trail.slice(trail.indexOf(path)).join(" > "));
    if (trail.includes(path) || cleared.has(path)) return;
    for (const [, target] of SOURCE.get(path)?.matchAll(/^(?:import|export) (?!type )[^;]*? from "(\.[^"]*)"/gm) ?? [])
      follow(join(dirname(path), target), [...trail, path]);
    cleared.add(path);
  }
  for (const path of SOURCE.keys()) follow(path, []);
  expect(circles).toEqual([]);
});

test("each exported value is named in some other file", () => {
  const filesNaming = new Map();
  for (const text of [...SOURCE.values(), ...scriptsUnder("entry", "test").values()])
    for (const word of new Set(text.match(/\w+/g))) filesNaming.set(word, (filesNaming.get(word) ?? 0) + 1);
  const exported = [...SOURCE.values()].flatMap((text) =>
    [...text.matchAll(/^export (?:async )?(?:function\*?|const|class) (\w+)/gm)].map(([, name]) => name),
  );
  expect(exported.length).toBeGreaterThan(SOURCE.size);
  expect(exported.filter((name) => filesNaming.get(name) === 1)).toEqual([]);
});

test("each dependency is imported", () => {
  const { dependencies } = JSON.parse(fs.readFileSync(join(ROOT, "package.json"), "utf8"));
  const text = [...SOURCE.values(), ...scriptsUnder("scripts").values()].join();
  const isImported = (name) => new RegExp(`(from |import\\(|require\\()"${name}["/]`).test(text);
  expect(Object.keys(dependencies).filter((name) => !isImported(name))).toEqual([]);
});
