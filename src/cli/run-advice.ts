// Tells when a run that failed may have been typed as for Docker, or for a shell.
import { printable, shellWord } from "../support/text.ts";
import { notice } from "./report.ts";

const NOT_FOUND_STATUS = 127;
/** Few other programs have these. */
const OWN_FLAGS = ["--here", "--review", "--allow", "--allow-internet", "--preset", "--policy", "--secret"];
const WELL_KNOWN_IMAGES =
  /^(alpine|busybox|debian|ubuntu|fedora|archlinux|golang|rust|nginx|postgres|redis|hello-world)$/;
const TAGGED = /^\w[\w./-]*:[\w.-]+$/;

function adviceIfUnfound([program = "", ...args]: readonly string[], hasImage: boolean): string | undefined {
  if (/\s/.test(program) && args.length === 0 && !program.startsWith("/"))
    return printable(`A command is not read by a shell. For that, end with: -- sh -c ${shellWord(program)}`);
  if (!hasImage && (WELL_KNOWN_IMAGES.test(program) || TAGGED.test(program)))
    return `If that is an image, give it as --image ${program}`;
  return undefined;
}

function adviceOnOrder(words: readonly string[]): string | undefined {
  // Whoever wrote "--" has said where the command begins.
  const stray = process.argv.includes("--") ? undefined : words.find((word) => OWN_FLAGS.includes(word));
  return stray && `${stray} went to the command. Holdfast's own flags go before it.`;
}

export function advise(status: number, words: readonly string[], hasImage: boolean): void {
  const advice = (status === NOT_FOUND_STATUS && adviceIfUnfound(words, hasImage)) || adviceOnOrder(words);
  if (advice) notice(advice);
}
