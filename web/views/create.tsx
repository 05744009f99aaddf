// The dialogs that make a workspace and a sandbox. What is left empty is as the org's settings have it.
import type { PolicyDocument } from "../../src/api/policy.ts";
import { mutate, useQuery } from "../api/query.ts";
import { useWorkbench } from "../shell/context.ts";
import { Checkbox, Field, FormDialog, Input, Select, textIn } from "../ui/kit.ts";
import { WEB_PORTS } from "./network/advice.ts";
import { tellWarnings, wordsIn } from "./parts/controls.tsx";
import { sizeText } from "./parts/text.ts";
import { SecretChoices, secretsIn } from "./workspace/secrets.tsx";
import { ScriptField } from "./workspace/setup.tsx";

function useSettings() {
  return useQuery("orgs.get", {}).data?.settings;
}

function MachineFields() {
  const { image, limits, policy } = useSettings() ?? {};
  return (
    <>
      <div className="field-pair">
        <Field label="Image">
          <Input name="image" placeholder={image} />
        </Field>
        <Field label="CPUs">
          <Input name="cpus" type="number" min={0} step="any" placeholder={String(limits?.cpus ?? "No limit")} />
        </Field>
        <Field label="Memory">
          <Input name="memory" placeholder={limits?.memory ? sizeText(limits.memory) : "No limit, or such as 4g"} />
        </Field>
      </div>
      <Field
        label="Hosts that it may reach"
        hint={`With none, it has ${policy ? "the org's policy" : "no network"}. Its Network view can allow more.`}
      >
        <Input name="allow" placeholder="github.com, registry.npmjs.org" />
      </Field>
    </>
  );
}

function limitsIn(form: FormData) {
  return { cpus: Number(form.get("cpus")) || undefined, memory: textIn(form, "memory") };
}

/** A workspace is made with a policy and no list of hosts, and its setup script needs them from its first moment. */
function withHosts(base: Partial<PolicyDocument> | null | undefined, hosts: string[]) {
  const endpoints = hosts.map((text) => {
    const [, host = text, port] = /^\[?(.+?)\]?:(\d+)$/.exec(text) ?? [];
    return { host, ports: port ? [Number(port)] : WEB_PORTS };
  });
  const entry = { endpoints, binaries: [{ path: "/**" }] };
  return { version: 1, ...base, network_policies: { ...base?.network_policies, allowed_at_creation: entry } };
}

export function NewWorkspace({ onClose }: { onClose(): void }) {
  const { openView } = useWorkbench();
  const settings = useSettings();
  async function create(form: FormData) {
    const hosts = wordsIn(form, "allow");
    const { name } = await mutate("workspaces.create", {
      name: textIn(form, "name"),
      image: textIn(form, "image"),
      ...limitsIn(form),
      policy: hosts.length > 0 ? withHosts(settings?.policy, hosts) : undefined,
      secrets: secretsIn(form),
      setup_script: textIn(form, "script"),
    });
    openView({ kind: "workspace", workspace: name });
  }
  return (
    <FormDialog wide title="New workspace" action="Create" onClose={onClose} onSubmit={create}>
      <Field label="Name" hint="A workspace is a machine for the whole org, whose home lasts.">
        <Input name="name" placeholder="workspace" />
      </Field>
      <MachineFields />
      <ScriptField />
      <SecretChoices />
    </FormDialog>
  );
}

export function NewSandbox({ onClose }: { onClose(): void }) {
  const { openView } = useWorkbench();
  const settings = useSettings();
  async function create(form: FormData) {
    const allow = wordsIn(form, "allow");
    const made = await mutate("sandboxes.create", {
      name: textIn(form, "name"),
      image: textIn(form, "image"),
      limits: limitsIn(form),
      ...(allow.length > 0 && { allow }),
      expiry: textIn(form, "expiry"),
      idle: textIn(form, "idle"),
      on_idle: form.get("on_idle") === "stop" ? "stop" : "remove",
      shared: form.has("shared"),
    });
    tellWarnings(made);
    openView({ kind: "sandbox", sandbox: made.name });
  }
  return (
    <FormDialog wide title="New sandbox" action="Create" onClose={onClose} onSubmit={create}>
      <Field label="Name" hint="A sandbox is a machine of your own for one task. It is removed when it expires.">
        <Input name="name" placeholder="One is made up" />
      </Field>
      <MachineFields />
      <div className="field-pair">
        <Field label="Expires in">
          <Input name="expiry" placeholder={settings?.sandbox_expiry} />
        </Field>
        <Field label="Idle after">
          <Input name="idle" placeholder={settings?.sandbox_idle} />
        </Field>
        <Field label="When idle">
          <Select name="on_idle">
            <option value="stop">Stop it</option>
            <option value="remove">Remove it</option>
          </Select>
        </Field>
      </div>
      <Checkbox name="shared" label="Share it with the org's members" />
    </FormDialog>
  );
}
