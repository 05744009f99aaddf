// Copies a caller's value as JSON data of a bounded size, so that nothing later meets a cycle, a class or a change.
import type { Spot } from "./findings.ts";

export const MAX_DOCUMENT_BYTES = 256 * 1024;
export const TOO_LARGE = `The document is over ${MAX_DOCUMENT_BYTES / 1024} KiB`;
/** The format itself needs 11 levels. */
export const MAX_DEPTH = 64;
export const TOO_DEEP = `This is nested more than ${MAX_DEPTH} levels deep. Flatten it.`;

export type Mapping = Record<string, unknown>;

export function isMapping(value: unknown): value is Mapping {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function put(mapping: Mapping, key: string, value: unknown): void {
  if (key !== "__proto__") mapping[key] = value;
  else Object.defineProperty(mapping, key, { value, enumerable: true, writable: true, configurable: true });
}

/**
 * The size is that of the keys and strings, plus a byte for each value. No notation is shorter, so a file that is
 * within the limit is still within it when it has been stored as JSON.
 */
export function plainCopy(data: unknown, root: Spot): unknown {
  const ancestors = new Set<unknown>();
  let room = MAX_DOCUMENT_BYTES;

  function copy(value: unknown, at: Spot): unknown {
    room -= typeof value === "string" ? Buffer.byteLength(value) + 1 : 1;
    if (value === null || value === undefined || typeof value === "string" || typeof value === "boolean") return value;
    if (Number.isFinite(value)) return value || 0; // JSON has no -0
    if (!Array.isArray(value) && !isMapping(value)) {
      return at.reject(`${at.subject} is not JSON data. Use text, a finite number, a boolean, a list or a plain map.`);
    }
    if (ancestors.has(value)) return at.reject(`${at.subject} contains itself. Break the cycle.`);
    if (ancestors.size >= MAX_DEPTH) return at.reject(TOO_DEEP);
    ancestors.add(value);
    const copied = Array.isArray(value) ? copyList(value, at) : copyMapping(value, at);
    ancestors.delete(value);
    return copied;
  }

  function copyList(list: unknown[], at: Spot): unknown[] {
    const copied: unknown[] = [];
    for (let index = 0; index < list.length && room >= 0; index++) {
      const item = copy(list[index], at.in(index));
      if (item !== undefined) copied.push(item);
    }
    return copied;
  }

  function copyMapping(mapping: Mapping, at: Spot): Mapping {
    const copied: Mapping = {};
    for (const key of Object.keys(mapping)) {
      room -= Buffer.byteLength(key);
      if (room < 0) break;
      const value = copy(mapping[key], at.in(key));
      if (value !== undefined) put(copied, key, value);
    }
    return copied;
  }

  const copied = copy(data, root);
  if (room >= 0) return copied;
  return root.reject(`${TOO_LARGE}, counting each use of an alias or a shared object. Use wildcards, or fewer rules.`);
}
