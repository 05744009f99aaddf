import { HoldfastError } from "../../api/errors.ts";
import { ROLES, type Role } from "../../api/operations/operation.ts";

export function isAtLeast(role: Role, needed: Role): boolean {
  return ROLES.indexOf(role) >= ROLES.indexOf(needed);
}

export function weaker(one: Role, other: Role): Role {
  return isAtLeast(one, other) ? other : one;
}

export function stronger(one: Role, other: Role): Role {
  return isAtLeast(one, other) ? one : other;
}

/** `what` starts a sentence, such as "Removing an owner". */
export function requireRole({ role }: { role: Role }, needed: Role, what: string): void {
  if (isAtLeast(role, needed)) return;
  throw new HoldfastError(
    "permission_denied",
    `${what} needs the role ${needed}, and this token has ${role}. Ask someone who has it.`,
  );
}

export function requirePlatform({ isPlatformAdmin }: { isPlatformAdmin: boolean }, what: string): void {
  if (!isPlatformAdmin) throw new HoldfastError("permission_denied", `${what} needs a platform admin. Ask one.`);
}
