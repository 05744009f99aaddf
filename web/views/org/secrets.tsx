import { useState } from "react";
import type { Output } from "../../../src/api/operations/all.ts";
import { mutate, useQuery } from "../../api/query.ts";
import { useWorkbench } from "../../shell/context.ts";
import {
  Badge,
  Button,
  Field,
  FormDialog,
  Input,
  Loaded,
  Message,
  showDialog,
  Textarea,
  textIn,
} from "../../ui/kit.ts";
import { Deed, Segments, wordsIn } from "../parts/controls.tsx";
import { Entries, Entry, Sheet } from "../parts/sheet.tsx";
import { When } from "../parts/time.tsx";

type Secret = Output<"secrets.set">;

const SOURCES = { value: "A value", reference: "From a vault" };

export function deliveryOf({ name, hosts }: Secret): string {
  if (hosts.length === 0) return `A file, /run/holdfast/secrets/${name}`;
  return `A placeholder in $${name}, good only at ${hosts.join(", ")}`;
}

function SecretDialog({ secret, taken, onClose }: { secret?: Secret; taken: string[]; onClose(): void }) {
  const [source, setSource] = useState<keyof typeof SOURCES>(secret?.reference ? "reference" : "value");
  async function save(form: FormData) {
    const name = secret?.name ?? textIn(form, "name") ?? "";
    if (taken.includes(name)) throw new Error(`There is a secret ${name} already. Replace it from the list.`);
    // As the command line does, a value of one line loses its newline.
    const content = String(form.get(source)).replace(/^([^\n]*)\n$/, "$1");
    await mutate("secrets.set", { secret: name, [source]: content, hosts: wordsIn(form, "hosts") });
  }
  return (
    <FormDialog
      title={secret ? `Replace ${secret.name}` : "Add a secret"}
      action="Save"
      onClose={onClose}
      onSubmit={save}
    >
      {!secret && (
        <Field label="Name">
          <Input name="name" className="mono" required pattern="[A-Za-z_]\w*" placeholder="GH_TOKEN" />
        </Field>
      )}
      <div className="row">
        <Segments label="Where it comes from" options={SOURCES} value={source} onChange={setSource} />
      </div>
      {source === "value" ? (
        <Field label="Value" hint="It is encrypted, and never shown again.">
          <Textarea name="value" className="mono masked" required rows={2} />
        </Field>
      ) : (
        <Field label="Reference" hint="The gateway's secret driver reads it, now and from time to time.">
          <Input
            name="reference"
            className="mono"
            required
            defaultValue={secret?.reference ?? ""}
            placeholder="vault/item/field"
          />
        </Field>
      )}
      <Field
        label="Hosts"
        hint="With hosts, workspaces get only a placeholder. With none they get a file, which any member can read."
      >
        <Input name="hosts" defaultValue={secret?.hosts.join(", ")} placeholder="api.github.com" />
      </Field>
    </FormDialog>
  );
}

function SecretEntry({ secret, maySet }: { secret: Secret; maySet: boolean }) {
  const { name, reference, version, updated_by, updated_at, problem } = secret;
  return (
    <Entry
      icon="lock"
      title={<code>{name}</code>}
      badges={problem && <Badge tone="bad">not refreshed</Badge>}
      about={
        <>
          <p>{deliveryOf(secret)}</p>
          <p>
            Version {version}
            {reference && ` of ${reference}`}, set by {updated_by} <When time={updated_at} />
          </p>
          {problem && <Message text={problem} />}
        </>
      }
    >
      {maySet && (
        <>
          <Button
            small
            onClick={() => showDialog((close) => <SecretDialog secret={secret} taken={[]} onClose={close} />)}
          >
            Replace
          </Button>
          <Deed
            small
            tone="quiet"
            ask={{
              title: `Remove ${name}?`,
              body: "Its value cannot be brought back.",
              action: "Remove",
              danger: true,
            }}
            run={() => mutate("secrets.remove", { secret: name })}
          >
            Remove
          </Deed>
        </>
      )}
    </Entry>
  );
}

export function Secrets() {
  const maySet = useWorkbench().can("secrets.set");
  const query = useQuery("secrets.list", {});
  const taken = query.data?.items.map(({ name }) => name) ?? [];
  return (
    <Sheet
      title="Secrets"
      about="Keys for the org's workspaces. A new value reaches those that have it at once."
      actions={
        maySet && (
          <Button
            tone="primary"
            icon="plus"
            onClick={() => showDialog((close) => <SecretDialog taken={taken} onClose={close} />)}
          >
            Add a secret
          </Button>
        )
      }
    >
      <Loaded query={query}>
        {({ items }) => (
          <Entries
            empty={`There are none yet. ${maySet ? "Add" : "Ask an admin to add"} one, and then give it to a workspace.`}
          >
            {items.map((secret) => (
              <SecretEntry key={secret.name} secret={secret} maySet={maySet} />
            ))}
          </Entries>
        )}
      </Loaded>
    </Sheet>
  );
}
