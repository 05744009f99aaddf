import "./sidebar.css";
import type { ReactNode } from "react";
import { type Query, useQuery } from "../api/query.ts";
import { openView } from "../layout/opening.ts";
import { BOX_POLL_MS, isAt, type Site, useSites } from "../live/sites.ts";
import { listTerminals, terminals, terminalsError } from "../live/terminals.ts";
import { commandItem } from "../shell/commands.tsx";
import { useWorkbench } from "../shell/context.ts";
import { useStore } from "../support/store.ts";
import { Icon, type MenuItem, StatusDot } from "../ui/kit.ts";
import { Account, OrgSwitcher } from "./account.tsx";
import { creationItem } from "./menus.tsx";
import { SiteRows } from "./site-rows.tsx";
import { ErrorRow, NoteRow, Row, Tree, useFold } from "./tree.tsx";

const SECTIONS: [Site["kind"], string][] = [
  ["host", "Hosts"],
  ["workspace", "Workspaces"],
  ["sandbox", "Sandboxes"],
];

function Section({
  title,
  query,
  add,
  children,
}: {
  title: string;
  query: Query<unknown>;
  add?: MenuItem | false;
  children?: ReactNode[];
}) {
  const fold = useFold(title);
  return (
    <>
      <Row level={1} label={title} fold={fold} quick={[add && { ...add, icon: "plus" }]} />
      <ErrorRow level={2} {...query} />
      {fold.isOpen && children}
      {fold.isOpen && children?.length === 0 && !query.error && (
        <NoteRow level={2} text={add ? null : "None"} action={add} />
      )}
    </>
  );
}

function Reviews() {
  const reviews = useQuery("reviews.list", {}, { pollMs: BOX_POLL_MS });
  if (!reviews.error && !reviews.data?.items.length) return null;
  return (
    <Section title="For review" query={reviews}>
      {reviews.data?.items.map(({ id, name, status, folders }) => (
        <Row
          key={id}
          level={2}
          icon="diff"
          label={name}
          hint={folders.join("\n")}
          open={(target) => openView({ kind: "review", box: name }, target)}
        >
          <StatusDot status={status} />
        </Row>
      ))}
    </Section>
  );
}

export function Sidebar() {
  const { can } = useWorkbench();
  const [sites, running] = [useSites(), [...useStore(terminals).values()]];
  const repositories = useQuery("repositories.list", can("repositories.list") ? {} : null);
  const palette = commandItem("palette");
  return (
    <nav className="sidebar" aria-label="Sidebar">
      <OrgSwitcher />
      <button type="button" className="sidebar-search" onClick={palette.run}>
        <Icon name="search" />
        <span className="grow truncate">Go to or run…</span>
        <kbd>{palette.detail}</kbd>
      </button>
      <Tree label="Places">
        <ErrorRow level={1} data={running[0]} error={useStore(terminalsError)} refetch={listTerminals} />
        <ErrorRow level={1} {...repositories} />
        {SECTIONS.map(([kind, title]) => (
          <Section key={kind} title={title} query={sites[kind]} add={creationItem(kind)}>
            {sites[kind].data?.map((site) => (
              <SiteRows
                key={site.id}
                site={site}
                repositories={repositories.data?.items.filter((repository) => isAt(site, repository)) ?? []}
                terminals={running.filter((terminal) => isAt(site, terminal))}
              />
            ))}
          </Section>
        ))}
        {can("reviews.list") && <Reviews />}
      </Tree>
      <Account />
    </nav>
  );
}
