// What a Pod cannot be.
import { HoldfastError } from "../../../api/errors.ts";
import { invalid } from "../../../support/failures.ts";
import type { BoxSpec } from "../../spec.ts";

// A Secret holds 1 MiB.
const MAX_INLINE_BYTES = 1000 * 1024;

export function cannot(what: string, wayOut: string): HoldfastError {
  return new HoldfastError("unsupported", `The kubernetes driver has no ${what}. ${wayOut}.`);
}

export function admit({ driver, mounts, limits, inlineFiles }: BoxSpec): void {
  if (driver !== "kubernetes") throw invalid(`A cluster's boxes are Pods. Leave the driver "${driver}" out.`);
  if (mounts.some(({ mode }) => mode === "review")) throw cannot("review", "Use git in the box, or `holdfast cp`");
  if (mounts.some((mount) => "source" in mount)) throw cannot("host mounts", "Use a volume");
  if (limits.pids !== null)
    throw cannot("limit on one box's processes", "Leave pids out. The kubelet's podPidsLimit holds for every Pod");
  if (Buffer.byteLength(Object.values(inlineFiles).join("")) > MAX_INLINE_BYTES)
    throw new HoldfastError(
      "limit_exceeded",
      "In a cluster, inline files come to 1,000 KiB at most. Copy larger ones in.",
    );
}
