const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
// These would hide text, or show it in another order than a compiler reads it.
const UNSEEN = /[^\P{Cc}\t]|[\p{Bidi_Control}\u2028\u2029\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu;

export function sizeText(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(1, bytes)) / 10), SIZE_UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${SIZE_UNITS[power]}`;
}

/** One line of someone else's text, with nothing in it that cannot be seen. */
export function revealed(text: string): string {
  const codeOf = (character: string) => character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  return text.replace(UNSEEN, (character) => `‹U+${codeOf(character)}›`);
}

export function limitsText({ cpus, memory }: { cpus: number | null; memory: number | null }): string {
  return [cpus && `${cpus} CPU`, memory && sizeText(memory)].filter(Boolean).join(", ") || "None";
}
