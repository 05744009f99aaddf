// An autoRemove box goes with its owner. Once it is up its keeper sees to that, and until then its intent names the owner.
import { readlinkSync } from "node:fs";
import { errorCode, unless } from "../support/failures.ts";
import { bootId } from "../support/machine.ts";
import type { Sighting } from "./lookout.ts";
import type { BoxSpec } from "./spec.ts";
import type { Intent, Owner } from "./store.ts";

let self: Owner | undefined;

function thisProcess(): Owner {
  const namespace = () => unless(["ENOENT", "EACCES"], () => readlinkSync("/proc/self/ns/pid")) ?? "";
  self ??= { bootId: bootId(), pidNamespace: namespace(), pid: process.pid };
  return self;
}

/** A gateway's boxes go by their clients' leases instead. */
export function withOwner({ autoRemove, hosted }: BoxSpec, intent: Intent): Intent {
  const isToBoot = intent.wanted === "created" || intent.wanted === "up";
  return autoRemove && !hosted && !intent.detach && isToBoot ? { ...intent, owner: thisProcess() } : intent;
}

/** False wherever that cannot be told, as from another PID namespace, or while another process has the pid. */
function hasDied(owner: Owner): boolean {
  const own = thisProcess();
  if (!own.bootId || !owner.bootId) return false;
  if (owner.bootId !== own.bootId) return true;
  if (!own.pidNamespace || owner.pidNamespace !== own.pidNamespace) return false;
  try {
    return !process.kill(owner.pid, 0);
  } catch (error) {
    return errorCode(error) === "ESRCH";
  }
}

/** Whether the box waits for a boot that its owner did not live to make. */
export function isAbandoned({ owner, generation }: Intent, seen: Sighting): boolean {
  const isWaiting = seen.kind === "none" || (seen.kind === "ended" && seen.generation < generation);
  return isWaiting && !!owner && hasDied(owner);
}
