import { diagnose, type Finding } from "../../box/doctor.ts";
import { printable } from "../../support/text.ts";
import { defineCommand } from "../command.ts";
import { OWN_FAILURE, printJson, printLine } from "../report.ts";

function show({ status, subject, detail, fix }: Finding): string {
  const lines = [...detail.split("\n"), ...(fix ? `Fix: ${fix}`.split("\n") : [])];
  return `${status.padEnd(5)} ${subject.padEnd(16)} ${lines.map(printable).join("\n      ")}`;
}

export default defineCommand({
  summary: "Say what this machine can enforce, and how to fix what it cannot",
  usage: "",
  flags: { json: { help: "Print the findings as JSON" } },
  operands: [0, 0],
  async run({ flags }) {
    const findings = await diagnose();
    const ok = findings.every(({ status }) => status !== "fail");
    if (flags.json) printJson({ ok, findings });
    else printLine(`${findings.map(show).join("\n")}\n\nBoxes ${ok ? "work" : "cannot start"} on this machine.`);
    return ok ? 0 : OWN_FAILURE;
  },
});
