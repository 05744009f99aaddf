// How large a box's machine is, and the cgroup in it that holds the box's commands to their limits.
import { availableParallelism, totalmem } from "node:os";
import { HoldfastError } from "../../../api/errors.ts";
import type { LimitsInfo } from "../../../api/limits.ts";
import type { Accel } from "../../../api/types.ts";
import { formatSize } from "../../../support/sizes.ts";
import type { Board } from "./guest-files.ts";

const MIB = 1024 ** 2;
// The host gives a page only once it is used, but each GiB costs 16 MiB of the guest's tables at once.
const DEFAULT_MEMORY_BYTES = 2048 * MIB;
// For the guest's kernel and keeper, which no limit counts.
const OWN_BYTES = 160 * MIB;
const TABLES_SHARE = 1 / 32;
// An emulated guest boots more slowly for each processor.
const DEFAULT_PROCESSORS = { kvm: 4, tcg: 1 };
// With more, microvm's firmware would have tables where the initramfs goes.
const MAX_PROCESSORS = { microvm: 32, q35: 128 };

/** As the kernel's memmap= takes it. keeper/vm/machine.h has the address. */
export const LEDGER_RANGE = "4M$120M";

export interface Size {
  processors: number;
  /** The machine's. */
  memoryBytes: number;
  /** With the memory that the box's commands may use filled in. */
  limits: LimitsInfo & { memory: number };
}

export function sizeOf(limits: LimitsInfo, accel: Accel, board: Board): Size {
  const memory = limits.memory ?? Math.min(DEFAULT_MEMORY_BYTES, Math.floor(totalmem() / 2));
  if (memory > totalmem()) {
    throw new HoldfastError(
      "unsupported",
      `A virtual machine cannot have more memory than the host's ${formatSize(totalmem())}. Give a lower limit.`,
    );
  }
  const wanted = limits.cpus ?? Math.min(DEFAULT_PROCESSORS[accel], availableParallelism());
  return {
    processors: Math.min(Math.ceil(wanted), MAX_PROCESSORS[board]),
    memoryBytes: Math.ceil((memory * (1 + TABLES_SHARE) + OWN_BYTES) / (2 * MIB)) * 2 * MIB,
    limits: { ...limits, memory },
  };
}
