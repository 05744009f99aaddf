import { defineGroup } from "../command.ts";

export default defineGroup("push", {});
