// What needs more than an operation's own role. The gateway decides; this only keeps from offering what it would refuse.
import { ROLES, type Role } from "../../../src/api/operations/operation.ts";
import type { Me } from "../../shell/context.ts";

export function rolesUpTo({ role }: Me): Role[] {
  return ROLES.slice(0, ROLES.indexOf(role) + 1);
}

export function hasRole(me: Me, role: Role): boolean {
  return rolesUpTo(me).includes(role);
}

/** Nobody changes a member, or revokes a token, that is above them. */
export function outranks(me: Me, other: { role: Role; platform_admin?: boolean }): boolean {
  return hasRole(me, other.role) && (me.platform_admin || !other.platform_admin);
}

export function owns(me: Me, creator: string): boolean {
  return hasRole(me, creator === me.name ? "member" : "admin");
}
