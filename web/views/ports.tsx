// The ports that a host listens on, and the ways to them.
import type { HostView } from "../../src/api/operations/all.ts";
import { LOCAL_HOST } from "../../src/api/operations/hosts.ts";
import { mutate, useQuery } from "../api/query.ts";
import { useWorkbench } from "../shell/context.ts";
import {
  Badge,
  Button,
  Copyable,
  ErrorNote,
  Field,
  FormDialog,
  Input,
  Loading,
  Message,
  showDialog,
  toneOf,
} from "../ui/kit.ts";
import { Deed } from "./parts/controls.tsx";
import { Entries, Entry, Sheet } from "./parts/sheet.tsx";
import { Subject } from "./parts/subject.tsx";
import type { ViewProps } from "./registry.tsx";

const POLL_MS = 3000;
const ABOUT = {
  local: "The links work in a browser on the gateway's machine.",
  forwards: "A forward listens on the gateway's machine, and comes back after a lost link.",
  tunnels: "To reach one, run its command on your own machine.",
};

function askToForward(host: string): void {
  const forward = (form: FormData) =>
    mutate("hosts.forward", {
      host,
      port: Number(form.get("port")),
      local_port: Number(form.get("local")) || undefined,
    });
  showDialog((close) => (
    <FormDialog title="Forward a port" action="Forward" onClose={close} onSubmit={forward}>
      <Field label={`Port on ${host}`} hint="Nothing has to listen there yet.">
        <Input name="port" type="number" min={1} max={65_535} required placeholder="3000" />
      </Field>
      <Field label="Port on the gateway's machine" hint="Optional. The same if that is free, or else any.">
        <Input name="local" type="number" min={1} max={65_535} />
      </Field>
    </FormDialog>
  ));
}

function LocalLink({ port }: { port: number }) {
  return (
    <a href={`http://127.0.0.1:${port}/`} target="_blank" rel="noreferrer">
      127.0.0.1:{port}
    </a>
  );
}

/** `isListening` is undefined while the host cannot be asked. */
function Port({
  host: { name: host, forwards },
  port,
  isListening,
}: {
  host: HostView;
  port: number;
  isListening: boolean | undefined;
}) {
  const mayForward = useWorkbench().can("hosts.forward");
  const forward = forwards.find((each) => each.port === port);
  const localPort = forward?.local_port ?? (host === LOCAL_HOST ? port : undefined);
  const link = mayForward && localPort && <LocalLink port={localPort} />;
  return (
    <Entry
      icon="plug"
      title={port}
      badges={
        <>
          {forward && <Badge tone={forward.problem ? "bad" : "good"}>{forward.problem ? "failed" : "forwarded"}</Badge>}
          {isListening === false && <Badge>nothing is listening</Badge>}
        </>
      }
      about={forward?.problem ? <Message text={forward.problem} /> : link}
    >
      {!mayForward ? (
        <Copyable text={`holdfast host tunnel ${host} ${port}`} label="the command" />
      ) : forward ? (
        <Deed small tone="quiet" run={() => mutate("hosts.unforward", { host, port })}>
          Stop forwarding
        </Deed>
      ) : (
        host !== LOCAL_HOST && (
          <Deed small icon="arrow-right" run={() => mutate("hosts.forward", { host, port })}>
            Forward
          </Deed>
        )
      )}
    </Entry>
  );
}

function Ports({ host }: { host: HostView }) {
  const { name, status, forwards } = host;
  const mayForward = useWorkbench().can("hosts.forward");
  const { data, error, refetch } = useQuery("hosts.ports", { host: name }, { pollMs: POLL_MS });
  const listening = data?.items.map(({ port }) => port);
  const ports = [...new Set([...(listening ?? []), ...forwards.map(({ port }) => port)])].sort((a, b) => a - b);
  return (
    <Sheet
      title={`Ports of ${name}`}
      badge={<Badge tone={toneOf(status)}>{status}</Badge>}
      about={name === LOCAL_HOST ? ABOUT.local : mayForward ? ABOUT.forwards : ABOUT.tunnels}
      actions={
        mayForward &&
        name !== LOCAL_HOST && (
          <Button icon="plus" onClick={() => askToForward(name)}>
            Forward a port
          </Button>
        )
      }
    >
      <ErrorNote error={error} retry={refetch} />
      {!data && !error && <Loading />}
      <Entries empty={data && !error && "Nothing is listening. Start a server there, and its port shows here."}>
        {ports.map((port) => (
          <Port key={port} host={host} port={port} isListening={error ? undefined : listening?.includes(port)} />
        ))}
      </Entries>
    </Sheet>
  );
}

export function HostPorts({ view: { host = "" }, close }: ViewProps) {
  const query = useQuery("hosts.get", { host }, { pollMs: POLL_MS });
  return (
    <Subject name={`host "${host}"`} query={query} close={close}>
      {(found) => <Ports host={found} />}
    </Subject>
  );
}
