import { printable } from "../../support/text.ts";
import { defineGroup } from "../command.ts";
import { gatewayCommand, JSON_FLAG } from "../gateway/commands.ts";
import { describePlace, PLACE_FLAGS, placeIfAny, placeIn } from "../gateway/places.ts";
import { printJson, printLine } from "../report.ts";
import { printTable } from "../table.ts";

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
    flags: { ...PLACE_FLAGS, ...JSON_FLAG },
    operands: [0, 0],
    async run(client, { flags }) {
      const { items } = await client.call("repositories.list", placeIfAny(flags));
      if (flags.json) return printJson(items);
      const rows = items.map(({ name, place, path }) => [name, describePlace(place), path]);
      return printTable(["NAME", "PLACE", "FOLDER"], rows);
    },
  }),
  rm: gatewayCommand({
    summary: "Forget a repository. Its files and worktrees stay",
    usage: "REPOSITORY",
    flags: PLACE_FLAGS,
    operands: [1, 1],
    run: (client, { flags, operands: [repository = ""] }) =>
      client.call("repositories.remove", { ...placeIn(flags), repository }),
  }),
});
