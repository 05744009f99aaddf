// Puts what ended a virtual machine into words. keeper/vm/machine.h has the numbers.
import type { StepFailed } from "../../../keeper/program.ts";
import { signalName } from "../../../keeper/signals.ts";
import { readSetting } from "../../../support/machine.ts";
import { printable } from "../../../support/text.ts";

const Fault = { qemuEnded: 1, filesEnded: 2, bootHung: 3, guestLied: 4, overdue: 5 };

const CONSOLE_LINES = 24;
const MAX_LINE_CHARACTERS = 200;

/** `status` is as waitpid gives it. */
function endOf(program: string, status: number): string {
  const signal = status & 0x7f;
  return signal ? `${program} was killed by ${signalName(signal)}.` : `${program} exited with ${status >> 8}.`;
}

function causeOf(fault: number, status: number, lines: string[]): string {
  if (fault === Fault.bootHung) {
    return "The virtual machine did not boot in time. On a slow or busy host, raise HOLDFAST_VM_BOOT_TIMEOUT.";
  }
  if (fault === Fault.guestLied) {
    return "The virtual machine's keeper broke the protocol, so it was killed. Do not trust what ran in it.";
  }
  if (fault === Fault.overdue) return "The virtual machine ran on past its timeout, so it was killed.";
  if (fault === Fault.filesEnded) return endOf("virtiofsd, which serves the virtual machine's files,", status);
  if (fault !== Fault.qemuEnded) return "The virtual machine failed.";
  if (status !== 0) return endOf("QEMU", status);
  const panic = lines.map((line) => /Kernel panic - not syncing: (.*)/.exec(line)?.[1]).findLast(Boolean);
  return panic ? `The guest's kernel panicked: ${panic}.` : "The virtual machine was reset or shut down.";
}

/** `folder` is the box's. What the guest wrote is escaped. */
export function explainFault(folder: string, fault: number, status: number): string {
  const lines = (readSetting(`${folder}/console`) ?? "")
    .split(/[\r\n]+/)
    .filter(Boolean)
    .map((line) => printable(line.slice(0, MAX_LINE_CHARACTERS)));
  // A panic's registers and stack would push out the line that says why.
  const telling = lines.filter((line) => !/^(\[[\d. ]+\] )?( |R(?!IP)\w\w: |PKRU: |CR\d: |[CF]S: |Code: )/.test(line));
  const tail = telling.slice(-CONSOLE_LINES).map((line) => `\n  ${line}`);
  return causeOf(fault, status, lines) + (tail.length > 0 ? ` Its console ended with:${tail.join("")}` : "");
}

/** Undefined for any other step. */
export function explainBootFault(folder: string, { step }: StepFailed): string | undefined {
  const [, fault, status] = /^boot the machine (\d+) (\d+)$/.exec(step) ?? [];
  return fault && explainFault(folder, Number(fault), Number(status));
}
