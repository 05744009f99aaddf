import { call } from "../../api/client.ts";
import { mutate } from "../../api/query.ts";
import { Badge, Button, Field, FormDialog, Input, showDialog, textIn } from "../../ui/kit.ts";
import { Deed } from "../parts/controls.tsx";
import { Entries, Entry, Section } from "../parts/sheet.tsx";
import type { PartProps } from "./setup.tsx";

function askToPublish(workspace: string): void {
  const publish = (form: FormData) =>
    mutate(
      "ports.publish",
      { workspace, port: Number(form.get("port")), hostname: textIn(form, "hostname") },
      "workspaces",
    );
  showDialog((close) => (
    <FormDialog title="Publish a port" action="Publish" onClose={close} onSubmit={publish}>
      <Field label="Port" hint="Of the workspace's localhost. It gets a preview, for members alone.">
        <Input name="port" type="number" min={1} max={65_535} required placeholder="3000" />
      </Field>
      <Field
        label="Public hostname"
        hint={'Optional. With one of the org\'s hostnames, or "auto", anyone can reach the port.'}
      >
        <Input name="hostname" />
      </Field>
    </FormDialog>
  ));
}

async function openPreview(workspace: string, port: number): Promise<void> {
  const { url } = await call("ports.open", { workspace, port });
  open(url, "_blank", "noopener");
}

export function Previews({ workspace: { name: workspace, ports }, mayUse }: PartProps) {
  return (
    <Section
      title="Ports"
      actions={
        mayUse && (
          <Button small icon="plus" onClick={() => askToPublish(workspace)}>
            Publish a port
          </Button>
        )
      }
    >
      <Entries empty="Publish a dev server's port to open it in your browser.">
        {ports.map(({ port, preview_url, public_url }) => (
          <Entry
            key={port}
            icon={public_url ? "globe" : "plug"}
            title={port}
            badges={<Badge tone={public_url ? "warn" : "neutral"}>{public_url ? "public" : "members only"}</Badge>}
            about={
              public_url ? (
                <a href={public_url} target="_blank" rel="noreferrer">
                  {public_url}
                </a>
              ) : (
                preview_url
              )
            }
          >
            {mayUse && (
              <>
                <Deed small icon="external" run={() => openPreview(workspace, port)}>
                  Open preview
                </Deed>
                <Deed
                  small
                  tone="quiet"
                  ask={{
                    title: `Withdraw port ${port}?`,
                    body: "Whoever has it open is cut off. The server runs on.",
                    action: "Withdraw",
                    danger: true,
                  }}
                  run={() => mutate("ports.withdraw", { workspace, port }, "workspaces")}
                >
                  Withdraw
                </Deed>
              </>
            )}
          </Entry>
        ))}
      </Entries>
    </Section>
  );
}
