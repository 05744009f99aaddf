import { useState } from "react";
import type { Role } from "../../../src/api/operations/operation.ts";
import type { Me } from "../../shell/context.ts";
import { Field, Select } from "../../ui/kit.ts";
import { rolesUpTo } from "../parts/rights.ts";

const ROLE_RIGHTS: Record<Role, string> = {
  viewer: "Lists things, and watches what is shared.",
  member: "Makes and uses sandboxes, workspaces and hosts.",
  admin: "Uses everyone's sandboxes, sets secrets, and invites and removes members.",
  owner: "Does all that an admin does, and makes and removes owners.",
};

export function roleIn(form: FormData): Role {
  return form.get("role") as Role;
}

/** It offers no role above the caller's. */
export function RoleField({ me, initial }: { me: Me; initial: Role }) {
  const [role, setRole] = useState(initial);
  return (
    <Field label="Role" hint={ROLE_RIGHTS[role]}>
      <Select name="role" value={role} onChange={({ target }) => setRole(target.value as Role)}>
        {rolesUpTo(me).map((each) => (
          <option key={each}>{each}</option>
        ))}
      </Select>
    </Field>
  );
}
