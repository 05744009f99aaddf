// What to say to someone who has typed a command that there is not.
import type { HoldfastError } from "../api/errors.ts";
import { likelyWord } from "../policy/read/spelling.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

/** Words that other tools use for one another, so whichever of them is a command here was meant. */
const SYNONYMS = [
  ["ls", "list", "ps", "status"],
  ["create", "add", "new", "invite"],
  ["rm", "remove", "delete", "del", "destroy"],
  ["inspect", "show", "get", "describe", "info"],
  ["update", "set", "edit"],
  ["shell", "ssh", "exec"],
  ["cp", "copy"],
];

const USE_IMAGES = "Images have `holdfast images`, `pull`, `push`, `tag`, `rmi` and `prune`.";
const OPEN_A_SHELL = "For a shell, use `holdfast exec -it BOX -- sh`, or `holdfast workspace shell NAME`.";
const DROP_THE_NOUN = "A box's commands stand alone, as in `holdfast ls`.";

/** For first words that have no namesake here. Most are Docker's. */
const HABITS = new Map([
  ["image", USE_IMAGES],
  ["box", DROP_THE_NOUN],
  ["sandbox", DROP_THE_NOUN],
  ["container", DROP_THE_NOUN],
  ["shell", OPEN_A_SHELL],
  ["ssh", `${OPEN_A_SHELL} For ssh itself, see \`holdfast ssh-config\`.`],
  ["build", "Set a box up, and save it as an image with `holdfast snapshot`."],
  ["commit", "`holdfast snapshot` saves a box as an image."],
  ["load", "`holdfast pull` takes archives too."],
  ["top", "`holdfast inspect BOX` lists a box's commands, and `holdfast stats` what it uses."],
  ["port", "`holdfast inspect BOX` lists a box's ports, and `holdfast forward` adds one."],
  ["events", "`holdfast watch` shows a box's network decisions."],
  ["network", "A box's network is set by `holdfast allow` and `holdfast policy`."],
  ["info", "`holdfast doctor` describes this machine."],
  ["gateway", "`holdfast serve` runs a gateway, and `holdfast login` signs in to one."],
  ["review", "Start a box with `holdfast run --review`, and then use `holdfast diff` and `apply`."],
  ["-v", "For the version, use --version."],
]);

/** These take a workspace's name as they do a box's. */
const FOR_WORKSPACES_TOO = ["logs", "cp", "allow", "forward", "watch", "stats", "restart", "ssh-config"];

/** `group` is what came before the word, such as "holdfast workspace". */
export function unknownCommand(group: string, word: string, known: string[]): HoldfastError {
  const habit = group === "holdfast" ? HABITS.get(word) : undefined;
  if (habit) return invalid(`There is no command ${quoted(word)}. ${habit}`);
  if (group === "holdfast workspace" && FOR_WORKSPACES_TOO.includes(word))
    return invalid(`There is no command ${quoted(word)}. \`holdfast ${word}\` takes a workspace's name.`);
  if (word.startsWith("-"))
    return invalid(`Give the command first, and then its flags. \`${group} --help\` lists the commands.`);
  const synonyms = SYNONYMS.find((words) => words.includes(word));
  const likely = synonyms?.find((each) => known.includes(each)) ?? likelyWord(word, known);
  const wayOut = likely ? `Did you mean \`${group} ${likely}\`?` : `\`${group} --help\` lists those there are.`;
  return invalid(`There is no command ${quoted(word)}. ${wayOut}`);
}
