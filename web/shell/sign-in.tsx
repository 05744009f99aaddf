// The ways in for someone who has no session: a token, or an invite.
import { type ReactNode, useState } from "react";
import type { Output } from "../../src/api/operations/all.ts";
import { useAction } from "../api/action.ts";
import { call } from "../api/client.ts";
import { signIn } from "../api/session.ts";
import { Button, Copyable, ErrorNote, Field, Icon, Input, Message, Note, textIn } from "../ui/kit.ts";

function Card({ title, children }: { title: string; children: ReactNode }) {
  return (
    <main className="entrance">
      <div className="stack">
        <Icon name="anchor" className="logo" />
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}

/** `reason` is why the person is here, if they expected not to be. */
export function SignIn({ reason }: { reason: string | undefined }) {
  const submit = useAction((form: FormData) => signIn({ token: textIn(form, "token") ?? "" }));
  return (
    <Card title="Sign in to Holdfast">
      {reason && (
        <Note tone="warn">
          <Message text={reason} />
        </Note>
      )}
      <p className="muted">On the gateway's machine, this prints a new link:</p>
      <Copyable text="holdfast workbench" label="the command" />
      <p className="or">or</p>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          void submit.run(new FormData(event.currentTarget));
        }}
      >
        <Field label="Token">
          <Input name="token" type="password" required placeholder="Paste one of your tokens" />
        </Field>
        <ErrorNote error={submit.error} />
        <Button type="submit" tone="primary" busy={submit.isPending}>
          Sign in
        </Button>
      </form>
    </Card>
  );
}

/** An invite works once, so it is not spent until a person asks: a chat's preview of the link must not. */
export function Invitation({ code, onDone }: { code: string; onDone(): void }) {
  const [joined, setJoined] = useState<Output<"invites.accept">>();
  const step = useAction(async () => {
    if (joined) await signIn({ token: joined.token }).then(onDone);
    else setJoined(await call("invites.accept", { code }));
  });
  return (
    <Card title={joined ? `You have joined ${joined.org}` : "You are invited to Holdfast"}>
      <p className="muted">
        <Message
          text={
            joined
              ? "Keep this token: it is shown this once. It signs you in again, here and with `holdfast login`."
              : "Accept to become a member, and get a token of your own."
          }
        />
      </p>
      {joined && <Copyable text={joined.token} label="the token" />}
      <ErrorNote error={step.error} />
      <Button tone="primary" busy={step.isPending} onClick={step.run}>
        {joined ? "Open the workbench" : "Accept the invite"}
      </Button>
      {step.error && <Button onClick={onDone}>Sign in another way</Button>}
    </Card>
  );
}
