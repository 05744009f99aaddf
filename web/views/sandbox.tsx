import type { BoxView } from "../../src/api/operations/all.ts";
import { mutate, useQuery } from "../api/query.ts";
import { useWorkbench } from "../shell/context.ts";
import { Badge, Message, Note, toneOf } from "../ui/kit.ts";
import { Deed, tellWarnings } from "./parts/controls.tsx";
import { Doors } from "./parts/doors.tsx";
import { owns } from "./parts/rights.ts";
import { Entries, Entry, Facts, Section, Sheet } from "./parts/sheet.tsx";
import { Subject } from "./parts/subject.tsx";
import { limitsText } from "./parts/text.ts";
import { exactDuration, useNow, When } from "./parts/time.tsx";
import type { ViewProps } from "./registry.tsx";

const POLL_MS = 3000;
const SOON_MS = 15 * 60_000;
const EXTENSIONS = ["1h", "8h", "1d", "7d"];

type Terms = NonNullable<BoxView["terms"]>;

function Deadlines({ sandbox, terms: { expires_at, idle_ms, on_idle } }: { sandbox: string; terms: Terms }) {
  const { can } = useWorkbench();
  const leftMs = Date.parse(expires_at) - useNow(1000);
  const fate = on_idle === "stop" ? "Stopped" : "Removed";
  return (
    <Section title="Deadlines">
      <Entries>
        <Entry
          icon="clock"
          title={<span role="timer">{leftMs > 0 ? `Expires in ${exactDuration(leftMs)}` : "Expired"}</span>}
          badges={leftMs < SOON_MS && <Badge tone="warn">soon</Badge>}
          about={`It is removed with its files at ${new Date(expires_at).toLocaleString()}, even if it is busy.`}
        >
          {can("sandboxes.extend") &&
            EXTENSIONS.map((by) => (
              <Deed
                key={by}
                small
                aria-label={`Extend by ${by}`}
                run={() => mutate("sandboxes.extend", { sandbox, by })}
              >
                +{by}
              </Deed>
            ))}
        </Entry>
        <Entry
          icon="moon"
          title={
            idle_ms === null ? "Kept while idle" : `${fate} after ${exactDuration(idle_ms, { isShort: true })} idle`
          }
          about="A running command, an open terminal, and traffic to its files or ports keep it from being idle."
        />
      </Entries>
    </Section>
  );
}

function Controls({
  box: { id: sandbox, name, status, is_job },
  terms,
  close,
}: {
  box: BoxView;
  terms: Terms;
  close(): void;
}) {
  const isOwn = owns(useWorkbench().me, terms.creator);
  const [isUp, isPaused] = [status === "running" || status === "paused", status === "paused"];
  return (
    <Section title="Manage">
      <Entries>
        {isUp ? (
          <Entry
            title={isPaused ? "Paused" : "Running"}
            about="A pause holds its processes still. A stop ends them, and keeps its files."
          >
            <Deed small run={() => mutate("sandboxes.pause", { sandbox, paused: !isPaused })}>
              {isPaused ? "Resume" : "Pause"}
            </Deed>
            <Deed
              small
              ask={{
                title: `Stop ${name}?`,
                body: "Its processes and terminals end. Its files stay.",
                action: "Stop",
                danger: true,
              }}
              run={() => mutate("sandboxes.stop", { sandbox })}
            >
              Stop
            </Deed>
          </Entry>
        ) : (
          <Entry
            title="Not running"
            about={is_job ? "Starting it runs its command again." : "Its files are as they were left."}
          >
            <Deed small icon="play" run={() => mutate("sandboxes.start", { sandbox, detach: true }).then(tellWarnings)}>
              Start
            </Deed>
          </Entry>
        )}
        {isOwn && (
          <Entry
            title={terms.shared ? "Shared with the org" : "Private"}
            about={
              terms.shared
                ? "Every member can use it, and viewers can watch."
                : "Only its creator and admins can see it."
            }
          >
            <Deed small run={() => mutate("sandboxes.share", { sandbox, shared: !terms.shared })}>
              {terms.shared ? "Make private" : "Share"}
            </Deed>
          </Entry>
        )}
        {isOwn && (
          <Entry title="Remove" about="Deletes it now, with all of its files.">
            <Deed
              small
              icon="trash"
              className="perilous"
              ask={{
                title: `Remove ${name}?`,
                body: "Its processes end, and its files are deleted for good.",
                action: "Remove",
                danger: true,
              }}
              run={() => mutate("sandboxes.remove", { sandbox }).then(close)}
            >
              Remove
            </Deed>
          </Entry>
        )}
      </Entries>
    </Section>
  );
}

function networkText({ network }: BoxView): string {
  const grants = [network?.allow_internet && "The internet", network?.policy && "A policy", ...(network?.allow ?? [])];
  return grants.filter(Boolean).join(", ") || "None";
}

function Sandbox({ box, close }: { box: BoxView; close(): void }) {
  const { can } = useWorkbench();
  const { id, name, status, terms, problem, reason, exit_code } = box;
  return (
    <Sheet
      title={name}
      badge={<Badge tone={toneOf(status)}>{status}</Badge>}
      about={
        <>
          Sandbox, made by {terms?.creator} <When time={box.created_at} />
        </>
      }
      actions={<Doors sandbox={name} hasTerminal={status === "running"} />}
    >
      {problem && (
        <Note tone="bad">
          <Message text={problem} />
        </Note>
      )}
      <Facts
        facts={{
          Image: box.image,
          Command: box.is_job && <code>{box.cmd.join(" ")}</code>,
          Ended: reason && reason.replace("_", " ") + (reason === "exited" ? ` with ${exit_code}` : ""),
          Limits: limitsText(box.limits),
          Network: networkText(box),
          Id: <code>{id}</code>,
        }}
      />
      {terms && <Deadlines sandbox={id} terms={terms} />}
      {terms && can("sandboxes.stop") && <Controls box={box} terms={terms} close={close} />}
    </Sheet>
  );
}

export function SandboxSheet({ view: { sandbox = "" }, close }: ViewProps) {
  const query = useQuery("sandboxes.get", { sandbox }, { pollMs: POLL_MS });
  return (
    <Subject name={`sandbox "${sandbox}"`} query={query} close={close}>
      {(box) => <Sandbox box={box} close={close} />}
    </Subject>
  );
}
