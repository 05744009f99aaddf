import { mutate, useQuery } from "../../api/query.ts";
import { Button, Checkbox, FormDialog, Loaded, showDialog } from "../../ui/kit.ts";
import { deliveryOf } from "../org/secrets.tsx";
import { tellWarnings } from "../parts/controls.tsx";
import { Entries, Entry, Section } from "../parts/sheet.tsx";
import type { PartProps } from "./setup.tsx";

/** Each that is ticked is a value of the form's "secrets". */
export function SecretChoices({ given = [] }: { given?: string[] }) {
  const query = useQuery("secrets.list", {});
  return (
    <fieldset className="choices">
      <legend>Secrets</legend>
      <Loaded query={query}>
        {({ items }) =>
          items.length === 0 && <p className="hint">The org has none yet. An admin adds them, under Secrets.</p>
        }
      </Loaded>
      {[...new Set([...given, ...(query.data?.items.map(({ name }) => name) ?? [])])].map((name) => (
        <Checkbox
          key={name}
          name="secrets"
          value={name}
          defaultChecked={given.includes(name)}
          label={<code>{name}</code>}
        />
      ))}
    </fieldset>
  );
}

export function secretsIn(form: FormData): string[] {
  return form.getAll("secrets").map(String);
}

function chooseSecrets(workspace: string, given: string[]): void {
  const save = async (form: FormData) =>
    tellWarnings(await mutate("workspaces.update", { workspace, secrets: secretsIn(form) }));
  showDialog((close) => (
    <FormDialog title={`What ${workspace} is given`} action="Save" onClose={close} onSubmit={save}>
      <SecretChoices given={given} />
    </FormDialog>
  ));
}

export function GivenSecrets({ workspace: { name, secrets }, mayUse }: PartProps) {
  const known = useQuery("secrets.list", mayUse ? {} : null).data?.items;
  return (
    <Section
      title="Secrets"
      actions={
        mayUse && (
          <Button small icon="key" onClick={() => chooseSecrets(name, secrets)}>
            Choose secrets
          </Button>
        )
      }
    >
      <Entries empty="It has none of the org's secrets. Those that it is given reach it at once.">
        {secrets.map((given) => {
          const secret = known?.find((each) => each.name === given);
          return <Entry key={given} icon="lock" title={<code>{given}</code>} about={secret && deliveryOf(secret)} />;
        })}
      </Entries>
    </Section>
  );
}
