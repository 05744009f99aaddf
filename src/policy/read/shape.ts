// Checks keys and types. What comes out is typed, and lacks whatever was empty or wrong.
import { quoted } from "../../support/text.ts";
import type { Spot } from "./findings.ts";
import { isMapping } from "./plain-data.ts";
import { likelyWord, offer } from "./spelling.ts";
import { adviceOnKey } from "./stray-keys.ts";

export interface Format {
  root: Shape<unknown>;
  /** Whether an unknown key is a mere warning. */
  lenient: boolean;
}

export interface Shape<T> {
  /** Undefined if the value is absent, or has been rejected. */
  read(value: unknown, at: Spot, format: Format): T | undefined;
  fields?: Fields;
  /** Called for a key with no value, which otherwise counts as absent. */
  ifEmpty?(at: Spot): undefined;
  /** What a list or a map holds, and how a step into it is written. */
  inner?: { step: string; shape: Shape<unknown> };
}

type Fields = Record<string, Shape<unknown>>;
export type Read<S> = S extends Shape<infer T> ? T : never;
export type Items<T> = [value: T, at: Spot][];

export function valuesOf<T>(items: Items<T> | undefined): T[] {
  return items?.map(([value]) => value) ?? [];
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === "string" && !value.trim()) || (Array.isArray(value) && !value.length);
}

function kindOf(value: unknown): string {
  if (typeof value === "string") return "text";
  if (value === null || value === undefined) return "empty";
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "a map";
  return String(value);
}

function mistyped(value: unknown, at: Spot, wanted: string, advice = ""): undefined {
  return at.reject(`${at.subject} must be ${wanted}, but is ${kindOf(value)}.${advice && ` ${advice}`}`);
}

function unfilled(at: Spot): undefined {
  return at.reject(`${at.subject} is empty. Fill it in, or remove it.`);
}

/** Spaces and all. */
export const exactText: Shape<string> = {
  read(value, at) {
    if (typeof value === "string") return value;
    return mistyped(value, at, "text", typeof value === "object" ? "Give one value." : "Put it in quotes.");
  },
};

export const text: Shape<string> = { read: (value, at, format) => exactText.read(value, at, format)?.trim() };

/** Text that may look like a number, as a name or a user id may. */
export const label: Shape<string> = {
  read: (value, at, format) => text.read(typeof value === "object" ? value : String(value), at, format),
};

export const flag: Shape<boolean> = {
  read: (value, at) =>
    typeof value === "boolean" ? value : mistyped(value, at, "true or false", "Write one of those, with no quotes."),
};

export const anything: Shape<unknown> = { read: (value) => value };

export function integer(least: number, most: number): Shape<number> {
  return {
    read(value, at) {
      if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
      const advice = typeof value === "string" ? "Write one number, with no quotes, unit or range." : "";
      return mistyped(value, at, `a whole number from ${least} to ${most}`, advice);
    },
  };
}

export function absentIfZero(shape: Shape<number>): Shape<number> {
  return { read: (value, at, format) => (value === 0 ? undefined : shape.read(value, at, format)) };
}

/** For a key whose absence is less safe than what its writer is likely to have meant. */
export function neverEmpty<T>(shape: Shape<T>): Shape<T> {
  return { ...shape, ifEmpty: unfilled };
}

export function choice<const W extends string>(
  words: readonly W[],
  { anyCase = false, advice = {} }: { anyCase?: boolean; advice?: Record<string, string> } = {},
): Shape<W> {
  return {
    read(value, at, format) {
      const written = label.read(value, at, format);
      if (written === undefined) return undefined;
      const word = anyCase ? written.toLowerCase() : written;
      if (words.includes(word as W)) return word as W;
      const wayOut = Object.hasOwn(advice, word) ? advice[word] : offer(written, words);
      return at.reject(`${at.subject} cannot be ${quoted(written)}. ${wayOut}`);
    },
  };
}

export function list<T>(shape: Shape<T>): Shape<Items<T>> {
  return {
    inner: { step: "[]", shape },
    read(value, at, format) {
      if (!Array.isArray(value)) return mistyped(value, at, "a list", 'Start each item with "- ", or put them in [ ].');
      const items: Items<T> = [];
      for (const [index, written] of value.entries()) {
        const spot = at.in(index);
        const item = written === null ? unfilled(spot) : shape.read(written, spot, format);
        if (item !== undefined) items.push([item, spot]);
      }
      return items;
    },
  };
}

/** A map whose keys are the writer's to choose. */
export function named<T>(shape: Shape<T>): Shape<Items<[key: string, value: T]>> {
  return {
    inner: { step: ".NAME", shape },
    read(value, at, format) {
      if (!isMapping(value))
        return mistyped(value, at, "a map", 'Write each item as "NAME: …", with no "- " before it.');
      const items: Items<[string, T]> = [];
      for (const key of Object.keys(value)) {
        const spot = at.in(key);
        const item = shape.read(value[key], spot, format);
        if (item !== undefined) items.push([[key, item], spot]);
      }
      return items;
    },
  };
}

interface RecordRules {
  /** Each with an example of its value. */
  required?: Record<string, string>;
  /** For unknown keys that are no slip of the pen. "*" stands for any other. */
  advice?: Record<string, string>;
  /** An unknown key is an error even in a lenient format. */
  strict?: boolean;
}

export function record<F extends Fields>(fields: F, rules: RecordRules = {}): Shape<{ [K in keyof F]?: Read<F[K]> }> {
  const required = Object.entries(rules.required ?? {});
  const shapes = new Map(Object.entries(fields));
  const advice = new Map(Object.entries(rules.advice ?? {}));
  const example = required.length ? required[0]?.join(": ") : `${Object.keys(fields)[0]}: …`;
  return {
    fields,
    read(value, at, format) {
      const written = isEmpty(value) ? {} : value;
      if (!isMapping(written)) return mistyped(value, at, "a map", `Write keys and values, such as "${example}".`);
      const read: Record<string, unknown> = {};
      const strays: string[] = [];
      for (const key of Object.keys(written)) {
        const shape = shapes.get(key);
        if (shape) {
          const field = isEmpty(written[key])
            ? shape.ifEmpty?.(at.in(key))
            : shape.read(written[key], at.in(key), format);
          if (field !== undefined) read[key] = field;
          continue;
        }
        const stray = at.in(key);
        const wayOut = () => advice.get(key) ?? advice.get("*") ?? adviceOnKey(key, fields, format.root);
        if (format.lenient && !rules.strict) {
          stray.warn(() => `There is no key ${quoted(key)} here, so it has no effect. ${wayOut()}`, "key");
        } else {
          stray.reject(() => `There is no key ${quoted(key)} here. ${wayOut()}`, "key");
          strays.push(key);
        }
      }
      for (const [key, sample] of required) {
        if (key in read || !at.in(key).isWhole) continue;
        const inside = shapes.get(key)?.fields ?? {};
        const standsFor = (stray: string) => advice.has(stray) || stray in inside || likelyWord(stray, [key]);
        if (strays.some(standsFor)) continue;
        at.in(key).reject(`${at.subject} lacks "${key}". Add it, as in "${key}: ${sample}".`);
      }
      return read as { [K in keyof F]?: Read<F[K]> };
    },
  };
}

/** A record that may be written as the bare value of its one main key. */
export function orBare<T>(key: string, shape: Shape<T>, wrap = (value: string): unknown => value): Shape<T> {
  return {
    ...shape,
    read(value, at, format) {
      if (isMapping(value)) return shape.read(value, at, format);
      const bare = exactText.read(value, at, format);
      return bare === undefined ? undefined : shape.read({ [key]: wrap(bare) }, at, format);
    },
  };
}
