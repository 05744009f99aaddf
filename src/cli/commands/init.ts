import { writeFileSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { holdsHome } from "../../box/git/project-folders.ts";
import { errorCode, explained, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { loadFormats } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { currentFolder, projectTop } from "../here.ts";
import { PROJECT_FILE } from "../project/model.ts";
import { candidateAt, grantTrust, showEffects } from "../project/trust.ts";
import { confirm, isAttended } from "../questions.ts";
import { notice, standard } from "../report.ts";

function writeNew(path: string, text: string): void {
  try {
    writeFileSync(path, text, { flag: "wx" });
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw explained(`write ${quoted(path)}`, error);
    throw new HoldfastError(
      "already_exists",
      `${quoted(path)} exists. Edit it, or see a fresh one with \`holdfast init --print\`.`,
    );
  }
}

export default defineCommand({
  summary: `Write a ${PROJECT_FILE} for this project, so that its boxes need no flags`,
  usage: "",
  flags: { print: { help: "Print it, and write nothing" } },
  operands: [0, 0],
  async run({ flags }) {
    const folder = projectTop(currentFolder());
    if (holdsHome(folder)) throw invalid(`${quoted(folder)} holds your whole account. Change to a project's folder.`);
    const text = (await loadFormats()).draftProject(folder);
    if (flags.print) {
      standard("stdout").write(text);
      return 0;
    }
    const path = `${folder}/${PROJECT_FILE}`;
    writeNew(path, text);
    const candidate = await candidateAt(path);
    showEffects(candidate);
    if (isAttended() && (await confirm("Trust it?", true))) await grantTrust(candidate);
    else notice("Edit it as you like, and then run `holdfast trust`.");
    return 0;
  },
});
