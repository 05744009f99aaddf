import type { RepositoryView } from "../../api/operations/all.ts";
import { printable } from "../../support/text.ts";
import { defineGroup } from "../command.ts";
import { type Columns, gatewayCommand, JSON_FLAG, listFlags, printList, removeCommand } from "../gateway/commands.ts";
import { describePlace, PLACE_FLAGS, placeIfAny, placeIn } from "../gateway/places.ts";
import { printJson, printLine } from "../report.ts";

const COLUMNS: Columns<RepositoryView> = {
  NAME: ({ name }) => name,
  PLACE: ({ place }) => describePlace(place),
  FOLDER: ({ path }) => path,
};

export default defineGroup("Add, list or forget git repositories, on hosts and in boxes", {
  add: gatewayCommand({
    summary: "Add the repository that a folder there is in, or clone one into it, and print its name",
    usage: "FOLDER",
    flags: {
      ...PLACE_FLAGS,
      name: { value: "NAME", help: "Call it this, and not after its folder" },
      clone: { value: "URL", help: "Clone this into the folder first" },
      ...JSON_FLAG,
    },
    operands: [1, 1],
    async run(client, { flags, operands: [path = ""] }) {
      const added = await client.call("repositories.create", {
        ...placeIn(flags),
        path,
        name: flags.name,
        clone: flags.clone,
      });
      return flags.json ? printJson(added) : printLine(printable(added.name));
    },
  }),
  ls: gatewayCommand({
    summary: "List repositories",
    usage: "",
    flags: { ...PLACE_FLAGS, ...listFlags("names") },
    operands: [0, 0],
    async run(client, { flags }) {
      const { items } = await client.call("repositories.list", placeIfAny(flags));
      printList(items, COLUMNS, flags);
    },
  }),
  rm: removeCommand({
    summary: "Forget repositories. Their files and worktrees stay",
    usage: "NAME…",
    flags: PLACE_FLAGS,
    remove: async (client, repository, flags) => client.call("repositories.remove", { ...placeIn(flags), repository }),
  }),
});
