import { quoted } from "../../support/text.ts";

const MAX_SLIPS = 3;
const LETTERS_PER_SLIP = 3;

/** How many letters must be added, dropped, changed or swapped with a neighbour. */
function slipsBetween(a: string, b: string): number {
  let before: number[] = [];
  let last = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swapped = a[i] === b[j - 1] && a[i - 1] === b[j] ? (before[j - 1] as number) + 1 : Infinity;
      const changed = (last[j] as number) + (a[i] === b[j] ? 0 : 1);
      row.push(Math.min(swapped, changed, (last[j + 1] as number) + 1, (row[j] as number) + 1));
    }
    [before, last] = [last, row];
  }
  return last[b.length] as number;
}

export function letters(word: string): string {
  return word.toLowerCase().replace(/[\s_-]/g, "");
}

/** The known word that was most likely meant, if any is near. */
export function likelyWord(written: string, known: readonly string[]): string | undefined {
  const typed = letters(written);
  let likely: string | undefined;
  let fewest = Math.min(MAX_SLIPS, Math.floor(typed.length / LETTERS_PER_SLIP)) + 1;
  for (const word of known) {
    const meant = letters(word);
    const slips = Math.abs(meant.length - typed.length) < fewest ? slipsBetween(typed, meant) : fewest;
    if (slips < fewest) [likely, fewest] = [word, slips];
  }
  if (likely || typed.length <= LETTERS_PER_SLIP) return likely;
  return known.find((word) => letters(word).startsWith(typed) || typed.startsWith(letters(word)));
}

export function oneOf(words: readonly string[]): string {
  const all = words.map(quoted);
  return all.length > 1 ? `${all.slice(0, -1).join(", ")} or ${all.at(-1)}` : all.join("");
}

/** A sentence that offers the likely word, or else all of them. */
export function offer(written: string, known: readonly string[]): string {
  const likely = likelyWord(written, known);
  return likely ? `Did you mean ${quoted(likely)}?` : `Use ${oneOf(known)}.`;
}
