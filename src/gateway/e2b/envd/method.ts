// What a method of E2B's daemon is, here.
import type { OperationName } from "../../../api/operations/all.ts";
import type { Rpc } from "./rpc.ts";
import type { Visit } from "./visit.ts";

/** It goes on after the method has returned, and resolves to the stream's last message, if it has one. */
export type Stream = () => Promise<object | undefined>;

export type Method = [operation: OperationName, handle: (visit: Visit, rpc: Rpc) => Promise<object | Stream>];
