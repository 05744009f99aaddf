// A host's connection: how it stands, the decision on its key, and its removal.
import "./dialogs.css";
import type { HostView } from "../../src/api/operations/all.ts";
import { useAction } from "../api/action.ts";
import { mutate, useQuery } from "../api/query.ts";
import { terminals } from "../live/terminals.ts";
import { useWorkbench } from "../shell/context.ts";
import { counted, roughDuration } from "../support/text.ts";
import {
  Badge,
  Button,
  Copyable,
  confirm,
  Dialog,
  ErrorNote,
  Field,
  Input,
  Loaded,
  Message,
  Note,
  textIn,
  toast,
  toneOf,
} from "../ui/kit.ts";
import { removeWithCare } from "./removal.tsx";

export function PublicKey() {
  const { data, error, refetch } = useQuery("hosts.publicKey", {});
  return (
    <div className="field">
      <p>
        Add the org's key to <code>~/.ssh/authorized_keys</code> on the host:
      </p>
      {data && <Copyable text={data.public_key.trim()} label="the public key" />}
      <ErrorNote error={error} retry={refetch} />
    </div>
  );
}

export function GraceField({ graceMs }: { graceMs: number | null }) {
  return (
    <Field label="Grace period" hint="How long its terminals outlive a lost link: forever, or a time such as 15m.">
      <Input name="grace" placeholder="forever" defaultValue={graceMs === null ? "" : `${graceMs / 1000}s`} />
    </Field>
  );
}

function keyFileOf(type: string): string {
  return `/etc/ssh/ssh_host_${/ed25519|ecdsa|rsa/i.exec(type)?.[0].toLowerCase() ?? "*"}_key.pub`;
}

function Remedy({ host: { name: host, status, problem, offered_key, identity } }: { host: HostView }) {
  const { can } = useWorkbench();
  const action = useAction((work: () => Promise<unknown>) => work());
  const button = (label: string, tone: "plain" | "primary" | "danger", work: () => Promise<unknown>) => (
    <Button tone={tone} busy={action.isPending} onClick={() => action.run(work)}>
      {label}
    </Button>
  );
  async function forgetKey() {
    const body = "Do this only if you know why it has changed, as after a reinstall. You will be shown the new one.";
    if (await confirm({ title: `Forget the key of ${host}?`, body, action: "Forget it", danger: true }))
      await mutate("hosts.forgetKey", { host });
  }

  if (status === "connected") return null;
  const offer = status === "untrusted" && offered_key;
  return (
    <>
      {offer ? (
        <>
          <Note tone="warn">
            This host is new here. Trust it only if this is the fingerprint of its {offer.type} key.
          </Note>
          <Copyable text={offer.fingerprint} label="the fingerprint" />
          <p className="hint">
            On the host, <code>ssh-keygen -lf {keyFileOf(offer.type)}</code> prints it.
          </p>
        </>
      ) : (
        problem && (
          <Note tone="bad">
            <Message text={problem} />
          </Note>
        )
      )}
      {status === "refused" && (
        <p className="muted">
          Someone may be intercepting the connection, so none is made. If the key was changed on purpose,{" "}
          {identity === "org"
            ? "an admin can forget the old one."
            : "take the old one out of the gateway user's known_hosts, and retry."}
        </p>
      )}
      {status === "disconnected" && identity === "org" && can("hosts.publicKey") && <PublicKey />}
      <ErrorNote error={action.error} />
      {can("hosts.connect") && (
        <div className="row">
          {offer
            ? button("Trust and connect", "primary", () =>
                mutate("hosts.trust", { host, fingerprint: offer.fingerprint }),
              )
            : button("Retry now", "plain", () => mutate("hosts.connect", { host }))}
          {status === "refused" &&
            identity === "org" &&
            can("hosts.forgetKey") &&
            button("Forget the old key…", "danger", forgetKey)}
        </div>
      )}
    </>
  );
}

function Grace({ host }: { host: HostView }) {
  const save = useAction(async (form: FormData) => {
    await mutate("hosts.update", { host: host.name, grace: textIn(form, "grace") ?? "forever" });
    toast(`The grace period of ${host.name} is saved.`);
  });
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        void save.run(new FormData(event.currentTarget));
      }}
    >
      <div className="field-with-button">
        <GraceField key={host.grace_ms} graceMs={host.grace_ms} />
        <Button type="submit" busy={save.isPending}>
          Save
        </Button>
      </div>
      <ErrorNote error={save.error} />
    </form>
  );
}

export function HostDialog({ name, onClose }: { name: string; onClose(): void }) {
  const { can } = useWorkbench();
  return (
    <Dialog
      title={name}
      onClose={onClose}
      footer={
        <Button data-autofocus onClick={onClose}>
          Done
        </Button>
      }
    >
      <div className="stack">
        <Loaded query={useQuery("hosts.get", { host: name })}>
          {(host) => (
            <>
              <dl className="host-facts">
                <dt>Status</dt>
                <dd>
                  <Badge tone={toneOf(host.status)}>{host.status}</Badge> for{" "}
                  {roughDuration(Date.now() - Date.parse(host.since))}
                </dd>
                <dt>Destination</dt>
                <dd>{host.destination ?? "The gateway's own machine"}</dd>
                <dt>Platform</dt>
                <dd>{host.platform ?? "Not yet known"}</dd>
              </dl>
              <Remedy host={host} />
              {can("hosts.update") && <Grace host={host} />}
            </>
          )}
        </Loaded>
      </div>
    </Dialog>
  );
}

export function removeHost(host: string): void {
  const running = [...terminals.get().values()].filter(
    ({ place, status }) => place.kind === "host" && place.name === host && status !== "exited",
  );
  removeWithCare({
    title: `Remove ${host}?`,
    body: `Its files and worktrees stay on it.${running.length > 0 ? ` It has ${counted(running.length, "terminal")}.` : ""}`,
    consent: "End its terminals",
    remove: (force) => mutate("hosts.remove", { host, force }, "repositories"),
  });
}
