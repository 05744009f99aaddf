// The WWW-Authenticate header of RFC 9110.

export interface Challenge {
  /** In lower case, as the parameters' names are. */
  scheme: string;
  parameters: Map<string, string>;
}

// A word alone starts a challenge. One with "=" is a parameter of the last.
const PART = /([^\s,="]+)(?:[ \t]{0,8}=[ \t]{0,8}(?:"((?:[^"\\]|\\.)*)"?|([^\s,]*)))?/g;

export function parseChallenges(header: string): Challenge[] {
  const challenges: Challenge[] = [];
  for (const [, word = "", inQuotes, bare] of header.matchAll(PART)) {
    const value = inQuotes?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) challenges.push({ scheme: word.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(word.toLowerCase(), value);
  }
  return challenges;
}
