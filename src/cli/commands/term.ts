import { defineGroup } from "../command.ts";
import attach from "./term/attach.ts";
import { close, create, ls } from "./term/life.ts";
import { read, resize, send, wait } from "./term/use.ts";

export default defineGroup(
  "Start and use terminals that outlive their links, on hosts and in boxes",
  {
    new: create,
    ls,
    send,
    read,
    wait,
    attach,
    resize,
    close,
  },
  { create: "new", rm: "close" },
);
