// What programs can be written against today. Each list maps a heading to its entries.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { OPERATIONS } from "../../src/api/operations/all.ts";
import { API_PREFIX } from "../../src/api/operations/operation.ts";
import { ALIASES, allCommands } from "../../src/cli/catalog.ts";
import { ROOT, tempFolder } from "../support/machine.ts";

/** Cuts at each `mark` that is outside all brackets. */
function split(text, mark) {
  const parts = [""];
  let depth = 0;
  for (const character of text) {
    depth += "{([".includes(character) - "})]".includes(character);
    if (character === mark && depth === 0) parts.push("");
    else parts[parts.length - 1] += character;
  }
  return parts.map((part) => part.replace(/\s+/g, " ").trim()).filter(Boolean);
}

/** A class or an interface has an entry for each member, and a union for each choice. */
function declarationsIn(path) {
  const statements = fs.readFileSync(path, "utf8").split(/^(?=export |interface |type |import )/m);
  return statements.flatMap((statement) => {
    const [, kind, name, rest] =
      /^(?:export )?(?:declare )?(class|interface|type|function) (\w+)(.*)/s.exec(statement) ?? [];
    if (!kind) return [];
    const [, base = "", members] = /^([^{=(]*)\{(.*)\}\s*$/s.exec(rest) ?? [];
    const entries =
      members === undefined ? split(rest.replace(/^ =|;\s*$/g, ""), "|") : split(`${base};${members}`, ";");
    return [{ name, heading: `${kind} ${name}`, entries: entries.filter((entry) => !/^#?private/.test(entry)) }];
  });
}

export function library() {
  const types = tempFolder();
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["--noCheck", "--removeComments", "--outDir", types], {
    cwd: ROOT,
  });
  const exports = fs.readFileSync(join(types, "index.d.ts"), "utf8").matchAll(/export (.*) from "(.*)\.ts"/g);
  return [...exports].flatMap(([, names, module]) =>
    declarationsIn(join(types, `${module}.d.ts`))
      .filter(({ name }) => names.includes("*") || names.split(/\W+/).includes(name))
      .map(({ heading, entries }) => [heading, entries]),
  );
}

/** A flag that takes a value ends with "=". */
export async function commandLine() {
  const rows = (path, { flags, commands = {}, aliases = [] }) => [
    [
      path,
      Object.entries(flags).flatMap(([long, { short, value }]) =>
        [`--${long}`, ...(short ? [`-${short}`] : [])].map((name) => name + (value ? "=" : "")),
      ),
    ],
    ...Object.entries(commands).flatMap(([name, command]) => rows(`${path} ${name}`, command)),
    ...[...aliases].flatMap(([alias, name]) => rows(`${path} ${alias}`, commands[name])),
  ];
  return rows("holdfast", { flags: {}, commands: await allCommands(), aliases: ALIASES });
}

/** Every field's dotted path. In an input, one that can be left out ends with "?". */
function fieldsOf(schema, io, prefix = "") {
  const parts = [...(schema.anyOf ?? schema.oneOf ?? schema.allOf ?? []), ...[schema.items ?? []].flat()];
  return [
    ...Object.entries(schema.properties ?? {}).flatMap(([name, field]) => [
      prefix + name + (io === "input" && !schema.required?.includes(name) ? "?" : ""),
      ...fieldsOf(field, io, `${prefix}${name}.`),
    ]),
    ...parts.flatMap((part) => fieldsOf(part, io, prefix)),
  ];
}

export function routes() {
  return Object.values(OPERATIONS).flatMap((operation) => {
    const route = `${operation.method} ${API_PREFIX}${operation.path}`;
    const fields = (io) => fieldsOf(z.toJSONSchema(operation[io], { io, unrepresentable: "any" }), io);
    return [
      [`${route} takes`, fields("input")],
      [`${route} gives`, fields("output")],
      ...(operation.tool ? [[`MCP ${operation.tool} is`, [route.replace(" ", ":")]]] : []),
    ];
  });
}
