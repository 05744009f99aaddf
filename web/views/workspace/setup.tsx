import { useEffect } from "react";
import type { WorkspaceView } from "../../../src/api/operations/all.ts";
import { mutate, useQuery } from "../../api/query.ts";
import { counted } from "../../support/text.ts";
import { Badge, Button, ErrorNote, Field, FormDialog, showDialog, Textarea, textIn, toneOf } from "../../ui/kit.ts";
import { Deed, tellWarnings } from "../parts/controls.tsx";
import { Entries, Entry, Section } from "../parts/sheet.tsx";
import { When } from "../parts/time.tsx";

const RUNNING_POLL_MS = 1000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's escapes are made of them
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()].|.)/g;

export interface PartProps {
  workspace: WorkspaceView;
  mayUse: boolean;
}

/** With no colours, and of a line that a progress bar has redrawn only the last. */
function plainText(log: string): string {
  const lines = log.replace(ESCAPES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

export function ScriptField({ script }: { script?: string }) {
  return (
    <Field label="Setup script" hint="It runs as root on each new root, and reaches only what the workspace may.">
      <Textarea
        name="script"
        className="mono"
        rows={script === undefined ? 3 : 12}
        defaultValue={script}
        placeholder="apt-get update && apt-get install -y git"
      />
    </Field>
  );
}

function editScript(workspace: string, script: string): void {
  const save = async (form: FormData) =>
    tellWarnings(await mutate("workspaces.update", { workspace, setup_script: textIn(form, "script") ?? null }));
  showDialog((close) => (
    <FormDialog wide title={`Setup script of ${workspace}`} action="Save" onClose={close} onSubmit={save}>
      <ScriptField script={script} />
    </FormDialog>
  ));
}

export function Setup({ workspace: { name: workspace, setup: told }, mayUse }: PartProps) {
  const { data, error, refetch } = useQuery("workspaces.setupLog", told && mayUse ? { workspace } : null, {
    pollMs: told?.state === "running" ? RUNNING_POLL_MS : Infinity,
  });
  // The log may be half a MiB, so it is read again only when the workspace says that there is news.
  const isStale = !!data && data.time !== told?.time;
  useEffect(() => void (isStale && refetch()), [isStale, refetch]);
  const setup = data ?? told;
  return (
    <Section
      title="Setup"
      actions={
        mayUse && (
          <Button
            small
            icon={told ? "edit" : "plus"}
            disabled={!!told && !data}
            onClick={() => editScript(workspace, data?.script ?? "")}
          >
            {told ? "Edit the script" : "Add a script"}
          </Button>
        )
      }
    >
      <Entries empty="A setup script installs its tools again after each rebuild.">
        {[
          setup && (
            <Entry
              key="run"
              icon="terminal"
              title={setup.state === "pending" ? "Runs when the workspace next does" : "Last run"}
              badges={<Badge tone={toneOf(setup.state)}>{setup.state}</Badge>}
              about={
                <>
                  {setup.message && `${setup.message} · `}
                  <When time={setup.time} /> · {counted(setup.runs, "run")}
                </>
              }
            >
              {mayUse && (
                <Deed
                  small
                  icon="play"
                  disabled={setup.state === "running"}
                  run={() => mutate("workspaces.setup", { workspace })}
                >
                  Run again
                </Deed>
              )}
            </Entry>
          ),
        ]}
      </Entries>
      <ErrorNote error={error} retry={refetch} />
      {data?.log && (
        <div className="output" role="log" aria-label="Setup log" aria-live="off">
          <pre>{plainText(data.log)}</pre>
        </div>
      )}
    </Section>
  );
}
