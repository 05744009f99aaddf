// What carries connections. It is loaded at a box's first.
export { publish } from "../../egress/ports.ts";
export { superviseHome } from "../network/shared.ts";
export { supervise } from "../network/ward.ts";
