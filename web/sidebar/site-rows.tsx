import type { RepositoryView, TerminalView } from "../../src/api/operations/all.ts";
import { openTerminal } from "../layout/opening.ts";
import { iconOf, isUp, knownWorktrees, placeOf, type Site } from "../live/sites.ts";
import { useWorkbench } from "../shell/context.ts";
import { useStore } from "../support/store.ts";
import { ActivityMark } from "../terminal/activity.tsx";
import { isItem, StatusDot, toneOf } from "../ui/kit.ts";
import { addRepositoryItem, reviveItem, siteChanges, siteOpenings } from "./menus.tsx";
import { RepositoryRows } from "./repository-rows.tsx";
import { TerminalRows } from "./terminal-rows.tsx";
import { NoteRow, Row, useFold } from "./tree.tsx";

interface Props {
  site: Site;
  repositories: RepositoryView[];
  terminals: TerminalView[];
}

export function SiteRows({ site, repositories, terminals }: Props) {
  const { can } = useWorkbench();
  const isBare = repositories.length + terminals.length === 0;
  const fold = useFold(site.id, site.kind === "host" || !isBare);
  const known = useStore(knownWorktrees);
  const listed = new Set(repositories.flatMap(({ id }) => known.get(id) ?? []).map(({ path }) => path));
  const openings = siteOpenings(site).filter(isItem);
  const mayStart = isUp(site) && can("terminals.create");
  return (
    <>
      <Row
        level={2}
        icon={iconOf(site)}
        label={site.name}
        fold={fold}
        drop={mayStart ? (target) => openTerminal(placeOf(site), target) : undefined}
        quick={openings.filter(({ icon }) => icon === "terminal" || icon === "info")}
        menu={[...openings, "-", ...siteChanges(site)]}
      >
        {!fold.isOpen && <ActivityMark of={terminals} />}
        {!isUp(site) && <span aria-hidden="true">{site.status}</span>}
        <StatusDot status={site.status} />
      </Row>
      {fold.isOpen && !isUp(site) && (
        <NoteRow level={3} tone={toneOf(site.status)} text={site.problem} action={reviveItem(site)} />
      )}
      {repositories.map((repository) => (
        <RepositoryRows
          key={repository.id}
          site={site}
          repository={repository}
          terminals={terminals}
          isShown={fold.isOpen}
        />
      ))}
      {fold.isOpen && (
        <TerminalRows level={3} terminals={terminals.filter(({ worktree }) => !listed.has(worktree ?? ""))} />
      )}
      {fold.isOpen && isBare && mayStart && <NoteRow level={3} action={openings[0]} />}
      {fold.isOpen && isBare && <NoteRow level={3} action={addRepositoryItem(site)} />}
    </>
  );
}
