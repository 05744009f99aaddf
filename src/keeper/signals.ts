import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

// Linux's numbering, from 1. The client's own system may number them otherwise.
const NAMES = (
  "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU " +
  "URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
).split(" ");
const HIGHEST_SIGNAL = 64;

export const SIGKILL = 9;

export function signalName(number: number): string {
  return `SIG${NAMES[number - 1] ?? number}`;
}

/** Takes "SIGTERM", "term", "15" or 15. */
export function signalNumber(signal: string | number): number {
  const name = String(signal).toUpperCase().replace(/^SIG/, "");
  const number = /^\d+$/.test(name) ? Number(name) : NAMES.indexOf(name) + 1;
  if (number >= 1 && number <= HIGHEST_SIGNAL) return number;
  throw invalid(`${quoted(String(signal))} is not a signal. Give a name such as SIGTERM, or a number from 1 to 64.`);
}
