// The parts that many operations have.
import { z } from "zod";
import { ROLES } from "./operation.ts";

export const MAX_PAGE_ITEMS = 500;

/** No database keeps a NUL. */
export function text(most: number): z.ZodString {
  return z
    .string()
    .min(1)
    .max(most)
    .regex(/^[^\0]*$/, "must have no NUL in it");
}

export const role = z.enum(ROLES);
export const time = z.string().describe("In ISO 8601");
export const count = z.int().min(0);
export const nothing = z.object({});
export const words = z.array(z.string());
export const pairs = z.record(z.string(), z.string());
export const policy = z.record(z.string(), z.unknown()).describe("The content of a policy file");
export const size = z.union([count, text(32)]).describe('Bytes, or a text such as "2g"');
export const duration = z.union([z.number(), text(32)]).describe('Ms, or a text such as "90s" or "2h"');

export const limits = z.strictObject({
  memory: size.optional(),
  cpus: z.number().optional(),
  pids: count.optional(),
  disk: size.optional(),
});

export const PAGING = {
  limit: z.int().min(1).max(MAX_PAGE_ITEMS).default(100),
  after: z
    .string()
    .regex(/^[0-9a-f]{1,64}$/, "must be the `next` of a page")
    .optional()
    .describe("The `next` of the page before"),
};

export function pageOf<Item extends z.ZodType>(item: Item) {
  return z.object({ items: z.array(item), next: z.string().nullable().describe("Null on the last page") });
}
