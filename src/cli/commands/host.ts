import { defineGroup } from "../command.ts";
import { add, connect, forgetKey, key, trust } from "./host/connect.ts";
import { forward, ports, tunnel, unforward } from "./host/ports.ts";
import { ls, rm, show, update } from "./host/show.ts";

export default defineGroup(
  "Add and use machines that a gateway reaches over SSH",
  {
    add,
    ls,
    show,
    update,
    connect,
    trust,
    "forget-key": forgetKey,
    key,
    ports,
    forward,
    unforward,
    tunnel,
    rm,
  },
  { inspect: "show" },
);
