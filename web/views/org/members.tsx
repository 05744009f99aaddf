import type { Output } from "../../../src/api/operations/all.ts";
import { invalidate, mutate, useQuery } from "../../api/query.ts";
import { type Me, useWorkbench } from "../../shell/context.ts";
import { Badge, Button, Field, FormDialog, Input, Loaded, showDialog, textIn } from "../../ui/kit.ts";
import { Deed, showOnce } from "../parts/controls.tsx";
import { outranks } from "../parts/rights.ts";
import { Entries, Entry, Section, Sheet } from "../parts/sheet.tsx";
import { When } from "../parts/time.tsx";
import { RoleField, roleIn } from "./role-field.tsx";

type Member = Output<"members.update">;

const POLL_MS = 10_000;

function askToInvite(me: Me): void {
  async function invite(form: FormData) {
    const { name, link } = await mutate("invites.create", { name: textIn(form, "name") ?? "", role: roleIn(form) });
    const about = "It works once, within 7 days, in a browser or in holdfast login.";
    showOnce({ title: `Send this link to ${name}`, label: "the link", text: link, about });
  }
  showDialog((close) => (
    <FormDialog title={`Invite someone to ${me.org}`} action="Make a link" onClose={close} onSubmit={invite}>
      <Field label="Name" hint="As the org's lists and its audit log will show them.">
        <Input name="name" required placeholder="ada" />
      </Field>
      <RoleField me={me} initial="member" />
    </FormDialog>
  ));
}

function askForRole(me: Me, { name, role }: Member): void {
  const save = (form: FormData) =>
    mutate("members.update", { member: name, role: roleIn(form) }).then(() => invalidate());
  showDialog((close) => (
    <FormDialog title={`Change ${name}'s role`} action="Change" onClose={close} onSubmit={save}>
      <RoleField me={me} initial={role} />
      <p className="prose">
        It holds at once, and withdraws the invites that they have made.
        {name === me.name && " This is you: someone else would have to give a role back."}
      </p>
    </FormDialog>
  ));
}

function MemberEntry({ member }: { member: Member }) {
  const { me, can } = useWorkbench();
  const { name, role, platform_admin, created_at } = member;
  const body = "All of their tokens are revoked, and they are signed out everywhere. What they have made stays.";
  return (
    <Entry
      title={name}
      badges={
        <>
          <Badge>{role}</Badge>
          {platform_admin && <Badge tone="warn">platform admin</Badge>}
          {name === me.name && <Badge tone="accent">you</Badge>}
        </>
      }
      about={
        <>
          Joined <When time={created_at} />
        </>
      }
    >
      {can("members.update") && outranks(me, member) && (
        <>
          <Button small onClick={() => askForRole(me, member)}>
            Change role
          </Button>
          <Deed
            small
            tone="quiet"
            ask={{ title: `Remove ${name} from ${me.org}?`, body, action: "Remove", danger: true }}
            run={() => mutate("members.remove", { member: name }, "invites", "tokens")}
          >
            Remove
          </Deed>
        </>
      )}
    </Entry>
  );
}

function Invites({ me }: { me: Me }) {
  const query = useQuery("invites.list", {}, { pollMs: POLL_MS });
  return (
    <Section title="Open invites">
      <Loaded query={query}>
        {({ items }) => (
          <Entries empty="None is open. Invite someone, and send them the link.">
            {items.map(({ id, name, role, expires_at }) => (
              <Entry
                key={id}
                title={name}
                badges={<Badge>{role}</Badge>}
                about={
                  <>
                    Expires <When time={expires_at} />
                  </>
                }
              >
                {outranks(me, { role }) && (
                  <Deed
                    small
                    tone="quiet"
                    ask={{
                      title: `Withdraw ${name}'s invite?`,
                      body: "Its link stops working.",
                      action: "Withdraw",
                      danger: true,
                    }}
                    run={() => mutate("invites.revoke", { invite: id })}
                  >
                    Withdraw
                  </Deed>
                )}
              </Entry>
            ))}
          </Entries>
        )}
      </Loaded>
    </Section>
  );
}

export function Members() {
  const { me, can } = useWorkbench();
  const query = useQuery("members.list", {}, { pollMs: POLL_MS });
  return (
    <Sheet
      title="Members"
      about={`Who can sign in to ${me.org}, and what each may do.`}
      actions={
        can("invites.create") && (
          <Button tone="primary" icon="plus" onClick={() => askToInvite(me)}>
            Invite
          </Button>
        )
      }
    >
      <Loaded query={query}>
        {({ items }) => (
          <Entries empty="This org has no members yet. Invite its first owner.">
            {items.map((member) => (
              <MemberEntry key={member.name} member={member} />
            ))}
          </Entries>
        )}
      </Loaded>
      {can("invites.list") && <Invites me={me} />}
    </Sheet>
  );
}
