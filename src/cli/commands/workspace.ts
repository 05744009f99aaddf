import { defineGroup } from "../command.ts";
import create from "./workspace/create.ts";
import { rebuild, rm, rotateToken, start, stop } from "./workspace/life.ts";
import port from "./workspace/port.ts";
import setup from "./workspace/setup.ts";
import shell from "./workspace/shell.ts";
import { ls, show } from "./workspace/show.ts";
import update from "./workspace/update.ts";

export default defineGroup(
  "Make and use an org's long-lived machines",
  {
    create,
    shell,
    ls,
    show,
    update,
    start,
    stop,
    rebuild,
    setup,
    port,
    "rotate-token": rotateToken,
    rm,
  },
  { inspect: "show" },
);
