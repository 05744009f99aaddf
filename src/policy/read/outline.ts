/** The fixed text before a pattern's first wildcard, and after its last. With no wildcard, both are all of it. */
export interface Outline {
  start: string;
  end: string;
}

export function outlineOf(pattern: string): Outline {
  const pieces = pattern.split(/[*?[\]{}\\]/);
  return { start: pieces[0] ?? "", end: pieces.at(-1) ?? "" };
}

/** If not, no text matches both patterns. */
export function outlinesAgree(a: Outline, b: Outline): boolean {
  return (
    (a.start.startsWith(b.start) || b.start.startsWith(a.start)) && (a.end.endsWith(b.end) || b.end.endsWith(a.end))
  );
}
