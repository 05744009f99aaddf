// Guesses why a new box could not find its command.
import { printable, shellWord } from "../support/text.ts";

const WELL_KNOWN_IMAGES =
  /^(alpine|busybox|debian|ubuntu|fedora|archlinux|golang|rust|nginx|postgres|redis|hello-world)$/;
const TAGGED = /^\w[\w./-]*:[\w.-]+$/;

export function adviceFor([program = "", ...args]: readonly string[], hasImage: boolean): string | undefined {
  if (/\s/.test(program) && args.length === 0 && !program.startsWith("/"))
    return printable(`A command is not read by a shell. For that, end with: -- sh -c ${shellWord(program)}`);
  if (!hasImage && (WELL_KNOWN_IMAGES.test(program) || TAGGED.test(program)))
    return `If that is an image, give it as --image ${program}`;
  return undefined;
}
