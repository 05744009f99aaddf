import { defineCommand } from "../../command.ts";
import { MAKING_FLAGS, makeVolume } from "./making.ts";

export default defineCommand({
  summary: "Make a volume, unless it is there",
  usage: "VOLUME",
  flags: MAKING_FLAGS,
  operands: [1, 1],
  run: ({ flags: { size, json }, operands: [name = ""] }) =>
    makeVolume(json, (volumes) => volumes.create(name, { size })),
});
