// Where terminals and repositories are: on a host, or in a box.
import { z } from "zod";
import { text } from "./fields.ts";

/** One of the two is needed, except to list. */
export const PLACE = {
  host: text(64).optional().describe("A host's name or id"),
  sandbox: text(160).optional().describe("In place of a host: a sandbox's name or id, or a workspace's name"),
};

export const place = z.object({ kind: z.enum(["host", "sandbox", "workspace"]), id: z.string(), name: z.string() });

export const path = text(4096);
