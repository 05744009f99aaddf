import { defineGroup } from "../command.ts";
import setup from "./vm/setup.ts";

export default defineGroup("Prepare for boxes that have a kernel of their own", { setup });
