import { useState } from "react";
import { mutate } from "../api/query.ts";
import { session } from "../api/session.ts";
import { useWorkbench } from "../shell/context.ts";
import { Field, FormDialog, Input, Select, showDialog, textIn, toast } from "../ui/kit.ts";
import { GraceField, HostDialog, PublicKey } from "./host.tsx";

/** Such as "gpu-1" for "me@gpu-1.example.com:22". */
function nameFor(destination: string): string {
  const host = destination.trim().replace(/^.*@|:\d+$/g, "");
  return (/^[\d.]+$/.test(host) ? host : (host.split(".")[0] ?? "")).replace(/[^\w.-]+/g, "-").replace(/^\W+/, "");
}

export function AddHostDialog({ onClose }: { onClose(): void }) {
  const { me } = useWorkbench();
  const [destination, setDestination] = useState("");
  const [identity, setIdentity] = useState<"org" | "gateway">(
    me.platform_admin && session.get()?.ownOrg === me.org ? "gateway" : "org",
  );

  async function add(form: FormData) {
    const host = await mutate("hosts.create", {
      name: textIn(form, "name") ?? nameFor(destination),
      destination: destination.trim(),
      identity,
      ssh_config: textIn(form, "ssh_config"),
      grace: textIn(form, "grace"),
    });
    if (host.status === "connected") toast(`Connected to ${host.name}.`);
    else showDialog((close) => <HostDialog name={host.name} onClose={close} />);
  }

  return (
    <FormDialog title="Add an SSH host" action="Add host" onSubmit={add} onClose={onClose}>
      <Field label="Destination" hint="Any Linux machine, x86-64 or arm64. Nothing has to be installed on it.">
        <Input
          required
          placeholder="user@host:22, or a name from the SSH config"
          value={destination}
          onChange={({ target }) => setDestination(target.value)}
        />
      </Field>
      <Field label="Name">
        <Input name="name" placeholder={nameFor(destination) || "gpu-1"} />
      </Field>
      {me.platform_admin && (
        <Field label="Sign in with">
          <Select value={identity} onChange={({ target }) => setIdentity(target.value === "org" ? "org" : "gateway")}>
            <option value="gateway">The keys and SSH config of the gateway's user</option>
            <option value="org">This org's own key</option>
          </Select>
        </Field>
      )}
      {identity === "org" ? (
        <PublicKey />
      ) : (
        <Field label="SSH config" hint="A file on the gateway's machine.">
          <Input name="ssh_config" placeholder="~/.ssh/config" />
        </Field>
      )}
      <GraceField graceMs={null} />
    </FormDialog>
  );
}
