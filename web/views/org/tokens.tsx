import type { Output } from "../../../src/api/operations/all.ts";
import { mutate, useQuery } from "../../api/query.ts";
import { type Me, useWorkbench } from "../../shell/context.ts";
import { Badge, Button, Field, FormDialog, Input, Loaded, Select, showDialog, textIn } from "../../ui/kit.ts";
import { Deed, showOnce } from "../parts/controls.tsx";
import { hasRole, outranks } from "../parts/rights.ts";
import { Entries, Entry, Section, Sheet } from "../parts/sheet.tsx";
import { When } from "../parts/time.tsx";
import { RoleField, roleIn } from "./role-field.tsx";

type Token = Output<"tokens.list">["items"][number];

const EXPIRIES = { "1d": "A day", "7d": "A week", "30d": "30 days", "365d": "A year", "": "As long as my own" };
const POLL_MS = 10_000;

function askForToken(me: Me): void {
  async function create(form: FormData) {
    const input = { name: textIn(form, "name"), role: roleIn(form), expiry: textIn(form, "expiry") };
    const { name, token } = await mutate("tokens.create", input);
    const about = "Give it to a program as HOLDFAST_TOKEN, or paste it into holdfast login.";
    showOnce({ title: `The token ${name}`, label: "the token", text: token, about });
  }
  showDialog((close) => (
    <FormDialog title="Make a token" action="Make it" onClose={close} onSubmit={create}>
      <Field label="Name" hint="To tell it from your others.">
        <Input name="name" required placeholder="ci" />
      </Field>
      <RoleField me={me} initial={hasRole(me, "member") ? "member" : "viewer"} />
      <Field label="Lasts">
        <Select name="expiry" defaultValue="30d">
          {Object.entries(EXPIRIES).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </Select>
      </Field>
    </FormDialog>
  ));
}

function TokenEntry({ me, token }: { me: Me; token: Token }) {
  const { id, name, holder, role, platform_admin, created_at, expires_at } = token;
  const [isThis, isWorkspaces] = [id === me.token_id, holder.startsWith("workspace:")];
  const hasExpired = expires_at !== null && Date.parse(expires_at) <= Date.now();
  const body = isThis
    ? "This signs you out."
    : "Whatever uses it is cut off at once, as is any browser that it signed in.";
  return (
    <Entry
      icon={name === "browser" ? "laptop" : isWorkspaces ? "workspace" : "key"}
      title={name}
      badges={
        <>
          {platform_admin ? <Badge tone="warn">platform admin</Badge> : <Badge>{role}</Badge>}
          {isThis && <Badge tone="accent">this browser</Badge>}
          {hasExpired && <Badge tone="bad">expired</Badge>}
        </>
      }
      about={
        <>
          {holder !== me.name && `${holder} · `}Made <When time={created_at} /> ·{" "}
          {expires_at === null ? "Never expires" : hasExpired ? "Expired " : "Expires "}
          {expires_at && <When time={expires_at} />}
        </>
      }
    >
      {outranks(me, token) && !(isWorkspaces && name === "workspace") && (
        <Deed
          small
          tone="quiet"
          ask={{ title: `Revoke ${name}?`, body, action: "Revoke", danger: true }}
          run={() => mutate("tokens.revoke", { token: id })}
        >
          Revoke
        </Deed>
      )}
    </Entry>
  );
}

export function Tokens() {
  const { me } = useWorkbench();
  const query = useQuery("tokens.list", {}, { pollMs: POLL_MS });
  // A platform admin can hold none in another's org.
  const isOwnOrg = query.data?.items.some(({ id }) => id === me.token_id);
  const section = (title: string, tokens: Token[]) =>
    tokens.length > 0 && (
      <Section title={title}>
        <Entries>
          {tokens.map((token) => (
            <TokenEntry key={token.id} me={me} token={token} />
          ))}
        </Entries>
      </Section>
    );
  const isOwn = ({ holder }: Token) => isOwnOrg && holder === me.name;
  return (
    <Sheet
      title="Tokens"
      about="A token lets a program or a browser act as its holder, and is never stronger than they are."
      actions={
        isOwnOrg && (
          <Button tone="primary" icon="plus" onClick={() => askForToken(me)}>
            Make a token
          </Button>
        )
      }
    >
      <Loaded query={query}>
        {({ items }) => (
          <>
            {items.length === 0 && (
              <Entries empty="Nobody here has one yet. Invite someone, under Members.">{[]}</Entries>
            )}
            {section("Yours", items.filter(isOwn))}
            {section(
              "Everyone else's",
              items.filter((token) => !isOwn(token)),
            )}
          </>
        )}
      </Loaded>
    </Sheet>
  );
}
