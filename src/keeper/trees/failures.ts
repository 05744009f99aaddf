// Puts what the tree's keeper reports into Holdfast's words.
import { HoldfastError } from "../../api/errors.ts";
import { describeErrno, errnoError } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { StepFailed } from "../program.ts";
import { MAX_PATH_BYTES, type TreeSource } from "./model.ts";
import { shownPath } from "./paths.ts";

const MOUNT_STEP = "mount the layers";
const ALLOWANCE_STEPS = { "make more entries": "entries", "copy more from the layers": "bytes" } as const;

function stepOf(error: unknown): string | undefined {
  return error instanceof HoldfastError && error.cause instanceof StepFailed ? error.cause.step : undefined;
}

/** Whether a tree of layers could not be opened because the filesystem, or the kernel, takes no overlay. */
export function isOverlayRefusal(error: unknown): boolean {
  return stepOf(error) === MOUNT_STEP && (error as HoldfastError).code === "unsupported";
}

/** Which part of its `allowance` a tree ran out of, if that is why it failed. */
export function spentAllowance(error: unknown): "entries" | "bytes" | undefined {
  return Object.entries(ALLOWANCE_STEPS).find(([step]) => step === stepOf(error))?.[1];
}

export function changeFailure(cause: StepFailed): HoldfastError {
  if (cause.errno !== 0) return errnoError(printable(cause.step), cause.errno, cause);
  return new HoldfastError("io", "The keeper that was handling the files was killed. Try again.", { cause });
}

export function openingFailure(cause: StepFailed, { place }: TreeSource): HoldfastError {
  const { name, text } = describeErrno(cause.errno);
  if (cause.step === MOUNT_STEP && ["EINVAL", "ENODEV", "EPERM", "ENOTSUP"].includes(name)) {
    const problem = `Cannot stack the layers: no overlay can be mounted on their filesystem (${text}).`;
    return new HoldfastError("unsupported", `${problem} Set HOLDFAST_HOME to a folder on ext4, XFS or Btrfs.`, {
      cause,
    });
  }
  const error = changeFailure(cause);
  const isOfPlace = cause.step.startsWith("find the folder ") || cause.step === `open the disk ${place?.disk}`;
  // Callers take `not_found` to mean that the place is not there.
  return error.code === "not_found" && !isOfPlace ? new HoldfastError("io", error.message, { cause }) : error;
}

export function readFailure(path: Buffer, errno: number): HoldfastError {
  const problem = {
    ENAMETOOLONG: `it has a name over 255 bytes long, or holds a path of over ${MAX_PATH_BYTES}`,
    E2BIG: "it has over 512 KiB of extended attributes, or holds over 256 MiB of names",
  }[describeErrno(errno).name];
  if (!problem) return errnoError(`read ${shownPath(path)}`, errno);
  return new HoldfastError(
    "limit_exceeded",
    `Cannot read ${shownPath(path)}: ${problem}. Move or delete some of that.`,
  );
}
