import type { WorkspaceView } from "../../../src/api/operations/all.ts";
import { mutate, useQuery } from "../../api/query.ts";
import { useWorkbench } from "../../shell/context.ts";
import {
  Badge,
  Button,
  Checkbox,
  Field,
  FormDialog,
  Input,
  Message,
  Note,
  showDialog,
  textIn,
  toast,
  toneOf,
} from "../../ui/kit.ts";
import { Deed, tellWarnings } from "../parts/controls.tsx";
import { Doors } from "../parts/doors.tsx";
import { hasRole, owns } from "../parts/rights.ts";
import { Entries, Entry, Facts, Section, Sheet } from "../parts/sheet.tsx";
import { Subject } from "../parts/subject.tsx";
import { limitsText, sizeText } from "../parts/text.ts";
import { When } from "../parts/time.tsx";
import type { ViewProps } from "../registry.tsx";
import { Previews } from "./previews.tsx";
import { GivenSecrets } from "./secrets.tsx";
import { Setup } from "./setup.tsx";

const POLL_MS = 3000;

function askToRebuild({ name, image, home }: WorkspaceView): void {
  async function rebuild(form: FormData) {
    // Naming its own image again would make that this caller's choice, who may not be able to pull it.
    const other = textIn(form, "image") === image ? undefined : textIn(form, "image");
    const pull = form.has("pull") ? "always" : "missing";
    tellWarnings(await mutate("workspaces.rebuild", { workspace: name, image: other, pull }));
    toast(`${name} has a fresh root.`);
  }
  showDialog((close) => (
    <FormDialog title={`Rebuild ${name}?`} action="Rebuild" danger onClose={close} onSubmit={rebuild}>
      <p className="prose">
        Its processes and terminals end, and all that is outside <code>{home.path}</code> is lost. Its ports and its
        token stay.
      </p>
      <Field label="Image">
        <Input name="image" defaultValue={image} />
      </Field>
      <Checkbox name="pull" label="Pull the image again" />
    </FormDialog>
  ));
}

function Controls({ workspace: shown, close }: { workspace: WorkspaceView; close(): void }) {
  const { name: workspace, status, home, created_by } = shown;
  const { me } = useWorkbench();
  const loss =
    home.kind === "volume"
      ? `Its home, ${home.path}, is deleted for good.`
      : "Its home's folder stays on the gateway's machine.";
  return (
    <Section title="Manage">
      <Entries>
        {status === "running" ? (
          <Entry title="Running" about="A stop ends its processes, and keeps its files.">
            <Deed
              small
              ask={{
                title: `Stop ${workspace}?`,
                body: "Everyone's processes and terminals in it end. Its files stay.",
                action: "Stop",
                danger: true,
              }}
              run={() => mutate("workspaces.stop", { workspace })}
            >
              Stop
            </Deed>
          </Entry>
        ) : (
          <Entry title="Not running" about="Opening a terminal starts it too.">
            <Deed small icon="play" run={() => mutate("workspaces.start", { workspace }).then(tellWarnings)}>
              Start
            </Deed>
          </Entry>
        )}
        <Entry title="Rebuild" about="Gives it a fresh root, keeps its home, and runs its setup script again.">
          <Button small icon="refresh" onClick={() => askToRebuild(shown)}>
            Rebuild
          </Button>
        </Entry>
        {owns(me, created_by) && (
          <Entry title="Remove" about={loss}>
            <Deed
              small
              icon="trash"
              className="perilous"
              ask={{
                title: `Remove ${workspace}?`,
                body: `Its processes end, and its root is deleted. ${loss}`,
                action: "Remove",
                danger: true,
              }}
              run={() => mutate("workspaces.remove", { workspace }).then(close)}
            >
              Remove
            </Deed>
          </Entry>
        )}
      </Entries>
    </Section>
  );
}

function Workspace({ workspace, close }: { workspace: WorkspaceView; close(): void }) {
  const { name, status, problem, warnings, home, home_size, token_role, rebuilt_at } = workspace;
  const neededRole = token_role === "viewer" ? "member" : token_role;
  const mayUse = hasRole(useWorkbench().me, neededRole);
  return (
    <Sheet
      title={name}
      badge={<Badge tone={toneOf(status)}>{status}</Badge>}
      about={
        <>
          Workspace, made by {workspace.created_by} <When time={workspace.created_at} />
        </>
      }
      actions={mayUse && <Doors sandbox={name} hasTerminal />}
    >
      {[...(problem ? [problem] : []), ...warnings].map((text) => (
        <Note key={text} tone={text === problem ? "bad" : "warn"}>
          <Message text={text} />
        </Note>
      ))}
      {!mayUse && <Note>Using this workspace needs the role {neededRole}. Ask an admin for it.</Note>}
      <Facts
        facts={{
          Image: workspace.image,
          Home: home.path + (home_size ? `, ${sizeText(home_size)}` : ""),
          Limits: limitsText(workspace),
          "Its token's role": token_role,
          Rebuilt: rebuilt_at && <When time={rebuilt_at} />,
        }}
      />
      <Previews workspace={workspace} mayUse={mayUse} />
      <Setup workspace={workspace} mayUse={mayUse} />
      <GivenSecrets workspace={workspace} mayUse={mayUse} />
      {mayUse && <Controls workspace={workspace} close={close} />}
    </Sheet>
  );
}

export function WorkspaceSheet({ view: { workspace = "" }, close }: ViewProps) {
  const query = useQuery("workspaces.get", { workspace }, { pollMs: POLL_MS });
  return (
    <Subject name={`workspace "${workspace}"`} query={query} close={close}>
      {(found) => <Workspace workspace={found} close={close} />}
    </Subject>
  );
}
