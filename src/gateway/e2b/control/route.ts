// What a route of the control plane is given, and gives.
import type { z } from "zod";
import type { OperationName } from "../../../api/operations/all.ts";
import type { Call } from "../../call.ts";
import type { Meters } from "./metrics.ts";

export interface Asked {
  /** What the path names: a sandbox or a template. */
  id: string;
  /** The query of a GET, or else the body. */
  read<Schema extends z.ZodObject>(schema: Schema): Promise<z.output<Schema>>;
  meters: Meters;
}

export interface Reply {
  status: number;
  body?: unknown;
  /** The token of the next page. */
  next?: string | null;
}

export type Route = [operation: OperationName, handle: (call: Call, asked: Asked) => Promise<Reply>];

export const DONE: Reply = { status: 204 };
