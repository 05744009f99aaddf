import { useState } from "react";
import type { BoxView } from "../../../src/api/operations/all.ts";
import { mutate, useQuery } from "../../api/query.ts";
import { useWorkbench } from "../../shell/context.ts";
import {
  Badge,
  Button,
  Empty,
  ErrorNote,
  ErrorState,
  Field,
  FormDialog,
  Input,
  Loaded,
  Loading,
  StatusDot,
  showDialog,
  toast,
} from "../../ui/kit.ts";
import { Deed, Segments, tellWarnings, wordsIn } from "../parts/controls.tsx";
import { owns } from "../parts/rights.ts";
import { revealed } from "../parts/text.ts";
import type { ViewProps } from "../registry.tsx";
import { adviceOn, canBeAllowed, isAllowedNow, placeText } from "./advice.ts";
import { type Decision, useDecisions } from "./decisions.ts";
import "./network.css";

const BOX_POLL_MS = 3000;
const FILTERS = { all: "All", refused: "Denied" };
const VERDICTS = {
  allow: ["good", "allowed"],
  deny: ["bad", "denied"],
  audit: ["warn", "audited"],
  error: ["warn", "failed"],
} as const;

async function allow(sandbox: string, hosts: string[]): Promise<void> {
  tellWarnings(await mutate("sandboxes.allow", { sandbox, hosts }, "workspaces"));
  toast(`${hosts.join(", ")} can be reached now. Have the program try again.`);
}

function askForHosts(sandbox: string): void {
  showDialog((close) => (
    <FormDialog
      title="Allow hosts"
      action="Allow"
      onClose={close}
      onSubmit={(form) => allow(sandbox, wordsIn(form, "hosts"))}
    >
      <Field label="Hosts" hint={`Any program in ${sandbox} may then reach them. With no port, that is at 80 and 443.`}>
        <Input name="hosts" required placeholder="pypi.org, *.example.com, db.example.com:5432" />
      </Field>
    </FormDialog>
  ));
}

interface RowProps {
  sandbox: string;
  decision: Decision;
  allowed: string[];
  mayAllow: boolean;
}

function Remedy({ sandbox, decision: { event }, allowed, mayAllow }: RowProps) {
  const place = placeText(event);
  if (!canBeAllowed(event)) return null;
  if (isAllowedNow(event, allowed)) return <Badge tone="good">allowed since</Badge>;
  if (!mayAllow) return <span className="hint">Its owner can allow this</span>;
  // Rows move as events come, and the box chooses those. So what was clicked is named before it is done.
  const ask = {
    title: `Allow ${place}?`,
    body: `Any program in ${sandbox} can then send anything to it.`,
    action: "Allow",
  };
  return (
    <Deed small icon="shield" ask={ask} run={() => allow(sandbox, [place])}>
      Allow this
    </Deed>
  );
}

function Row(props: RowProps) {
  const { event, count } = props.decision;
  const { verdict, method, path, program, time } = event;
  const [[tone, word], advice] = [VERDICTS[verdict], adviceOn(event)];
  return (
    <li>
      <span>
        <Badge tone={tone}>{word}</Badge>
      </span>
      <div>
        <code>
          {method && `${revealed(method)} `}
          <strong>{revealed(placeText(event))}</strong>
          {path && revealed(path)}
        </code>
        <p className="hint">
          {revealed(program ?? "An unknown program")} ·{" "}
          <time dateTime={time}>{new Date(time).toLocaleTimeString()}</time>
          {count > 1 && ` · ${count.toLocaleString()} times`}
        </p>
        {advice && <p className="muted">{revealed(advice)}</p>}
      </div>
      <Remedy {...props} />
    </li>
  );
}

function Decisions({ sandbox, box }: { sandbox: string; box: BoxView }) {
  const { me, can } = useWorkbench();
  const [filter, setFilter] = useState<keyof typeof FILTERS>("all");
  const [sought, setSought] = useState("");
  const isUp = box.status === "running" || box.status === "paused";
  const { decisions, error } = useDecisions(sandbox, isUp);
  const mayAllow = box.terms ? owns(me, box.terms.creator) : can("sandboxes.allow");
  if (!decisions) return error ? <ErrorState error={error} /> : <Loading />;
  const shown = decisions.filter(
    ({ event: { verdict, host, program } }) =>
      (filter === "all" || verdict === "deny") && `${host} ${program}`.toLowerCase().includes(sought.toLowerCase()),
  );
  return (
    <>
      <div className="view-bar network-bar">
        <Segments label="Decisions to show" options={FILTERS} value={filter} onChange={setFilter} />
        <Input
          type="search"
          aria-label="Filter"
          placeholder="Host or program"
          value={sought}
          onChange={({ target }) => setSought(target.value)}
        />
        <span className="row hint">
          <StatusDot status={error ? "disconnected" : box.status} />
          {error ? "Not live" : isUp ? "Live" : `The box is ${box.status}`}
        </span>
        {mayAllow && (
          <Button small icon="plus" onClick={() => askForHosts(sandbox)}>
            Allow a host
          </Button>
        )}
      </div>
      <ErrorNote error={error} />
      {shown.length > 0 ? (
        <ul className="scroller decisions" aria-label="Network decisions">
          {shown.map((decision) => (
            <Row
              key={decision.key}
              sandbox={sandbox}
              decision={decision}
              allowed={box.network?.allow ?? []}
              mayAllow={mayAllow}
            />
          ))}
        </ul>
      ) : decisions.length > 0 ? (
        <Empty icon="search" title="No decision matches">
          Clear the filter, or choose All.
        </Empty>
      ) : (
        <Empty icon="shield" title="No connections yet">
          Each one that a program in {sandbox} tries shows here, with whether its policy let it through.
        </Empty>
      )}
    </>
  );
}

export function Network({ view: { sandbox = "" } }: ViewProps) {
  const query = useQuery("sandboxes.get", { sandbox }, { pollMs: BOX_POLL_MS });
  // Its stream tells of a lost gateway too, and once is enough.
  const error = query.data && query.error?.code === "unavailable" ? undefined : query.error;
  return <Loaded query={{ ...query, error }}>{(box) => <Decisions key={box.id} sandbox={sandbox} box={box} />}</Loaded>;
}
