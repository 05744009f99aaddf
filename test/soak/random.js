// Choices that depend only on a seed and a name, so that what one life does is the same however the others interleave.
import { createHash } from "node:crypto";

export function randomFor(seed, name) {
  let draws = 0;
  const bytes = (count) =>
    createHash("shake128", { outputLength: count }).update(`${seed} ${name} ${draws++}`).digest();
  const below = (limit) => bytes(6).readUIntBE(0, 6) % limit;
  return { bytes, below, pick: (items) => items[below(items.length)], oneIn: (count) => below(count) === 0 };
}
