// Host names, and the patterns that stand for them.
import { quoted } from "../support/text.ts";
import { canonicalAddress } from "./addresses.ts";
import { HOST_ALIAS, HOST_ALIASES } from "./model.ts";

// With fewer, a pattern would cover a whole top-level domain.
const MIN_PATTERN_LABELS = 3;
// Resolvers read a name that ends in a number, such as 0x7f.0.0.1, as an address.
const NUMERIC_LABEL = /^(\d+|0x[\da-f]*)$/;

export function isHostPattern(host: string): boolean {
  return host.includes("*");
}

export function endsInNumber(host: string): boolean {
  return NUMERIC_LABEL.test(host.slice(host.lastIndexOf(".") + 1));
}

/** The same text for every spelling of one host. */
export function canonicalHost(host: string): string {
  const name = host.toLowerCase();
  return HOST_ALIASES.includes(name) ? HOST_ALIAS : (canonicalAddress(name) ?? name);
}

/** Why a policy may not have that host, and what to write instead. Null if it may. */
export function hostPatternProblem(host: string): string | null {
  if (!isHostPattern(host)) return null;
  const shown = quoted(host);
  const labels = host.split(".");
  const [first = "", ...later] = labels;
  if (labels.filter(Boolean).length < MIN_PATTERN_LABELS) {
    return `${shown} matches too many hosts. Put a domain after the wildcard, as in "*.example.com".`;
  }
  if ((first !== "**" && first.includes("**")) || later.some((label) => label.includes("**"))) {
    return `${shown} has "**" where it cannot stand. Make it the whole first label, as in "**.example.com", or use "*".`;
  }
  if (later.some((label) => label !== "*" && isHostPattern(label))) {
    return `${shown} has "*" as part of a later label. Make it the whole label, as in "api.*.example.com".`;
  }
  if (/[?[\]{}\\]/.test(host)) {
    return `${shown} has a wildcard other than "*", which is the only one for hosts. List each host by itself.`;
  }
  return null;
}

function labelMatches(pattern: string, label: string): boolean {
  const [prefix = "", ...pieces] = pattern.split("*");
  const suffix = pieces.pop();
  if (suffix === undefined) return pattern === label;
  if (label === "" || !label.startsWith(prefix) || !label.endsWith(suffix)) return false;
  let position = prefix.length;
  for (const piece of pieces) {
    const found = label.indexOf(piece, position);
    if (found < 0) return false;
    position = found + piece.length;
  }
  return position <= label.length - suffix.length;
}

function labelsCanMeet(a: string, b: string): boolean {
  if (!isHostPattern(a)) return labelMatches(b, a);
  if (!isHostPattern(b)) return labelMatches(a, b);
  // The stars of each can take in the other's middle, so only the two ends can disagree.
  const [startA = "", startB = ""] = [a, b].map((label) => label.slice(0, label.indexOf("*")));
  const [endA = "", endB = ""] = [a, b].map((label) => label.slice(label.lastIndexOf("*") + 1));
  return (startA.startsWith(startB) || startB.startsWith(startA)) && (endA.endsWith(endB) || endB.endsWith(endA));
}

/** A leading "**" becomes as many "*" as it takes to have `count` labels, and at least one. */
function stretched(labels: string[], count: number): string[] {
  if (labels[0] !== "**") return labels;
  return [...Array<string>(Math.max(1, count - labels.length + 1)).fill("*"), ...labels.slice(1)];
}

function pairwise(a: string[], b: string[], agree: (a: string, b: string) => boolean): boolean {
  return a.length === b.length && a.every((label, index) => agree(label, b[index] as string));
}

/** A null pattern is an endpoint with no host. Only their exact names match the host's aliases. */
export function hostMatches(pattern: string | null, host: string): boolean {
  const name = canonicalHost(host);
  if (pattern !== null && !isHostPattern(pattern)) return canonicalHost(pattern) === name;
  if (name === HOST_ALIAS) return false;
  const labels = name.split(".");
  if (name.includes(":") || endsInNumber(name)) return pattern === null && canonicalAddress(name) !== null;
  if (pattern === null) return true;
  return pairwise(stretched(pattern.toLowerCase().split("."), labels.length), labels, labelMatches);
}

/** Whether some host matches both. */
export function hostsCanMeet(a: string | null, b: string | null): boolean {
  if (a !== null && !isHostPattern(a)) return hostMatches(b, a);
  if (b !== null && !isHostPattern(b)) return hostMatches(a, b);
  if (a === null || b === null) return true;
  const [left = [], right = []] = [a, b].map((pattern) => pattern.toLowerCase().split("."));
  return pairwise(stretched(left, right.length), stretched(right, left.length), labelsCanMeet);
}
