import { useEffect, useLayoutEffect } from "react";
import type { RepositoryView, TerminalView, WorktreeView } from "../../src/api/operations/all.ts";
import { useQuery } from "../api/query.ts";
import { forgetRepository } from "../dialogs/repository.tsx";
import { newWorktreeItem, removeWorktree } from "../dialogs/worktree.tsx";
import { openTerminal, showTerminal, type Target } from "../layout/opening.ts";
import { branchOf, isUp, knownWorktrees, placeOf, type Site } from "../live/sites.ts";
import { counted } from "../support/text.ts";
import { ActivityMark, mostPressing } from "../terminal/activity.tsx";
import { Badge, copyText, isItem, type MenuItem } from "../ui/kit.ts";
import { worktreeViews } from "./menus.tsx";
import { TerminalRows } from "./terminal-rows.tsx";
import { ErrorRow, Row, useFold } from "./tree.tsx";

// Nothing tells of a file's change. A box with no live terminal is not polled, which would keep it from being idle.
const POLL_MS = 10_000;
// Work that has just stopped often starts again.
const SETTLING_MS = 1000;

interface Props {
  site: Site;
  /** Those of the whole place. */
  terminals: TerminalView[];
}

function WorktreeRows({ site, worktree, terminals }: Props & { worktree: WorktreeView }) {
  const { path, changed_files, ahead, is_main, is_missing } = worktree;
  const [place, own] = [placeOf(site), terminals.filter((terminal) => terminal.worktree === path)];
  const [fold, isUsable] = [useFold(`${site.id} ${path}`), isUp(site) && !is_missing];
  const start = (target?: Target) => openTerminal({ ...place, worktree: path }, target);
  const newTerminal: MenuItem | false = isUsable && { label: "New terminal", icon: "terminal", run: () => start() };
  const views = isUsable ? worktreeViews(place, path).filter(isItem) : [];
  const pressing = mostPressing(own);
  return (
    <>
      <Row
        level={4}
        icon="branch"
        label={branchOf(worktree)}
        hint={path}
        fold={pressing && fold}
        isFaint={!isUsable}
        open={pressing ? (target) => showTerminal(pressing, target) : isUsable ? start : undefined}
        drop={isUsable ? start : undefined}
        quick={[views[0], newTerminal]}
        menu={[
          newTerminal,
          ...views,
          { label: "Copy its path", icon: "copy", run: () => copyText(path) },
          "-",
          !is_main &&
            isUp(site) && {
              label: "Remove worktree…",
              icon: "trash",
              danger: true,
              run: () => removeWorktree(place, worktree, own),
            },
        ]}
      >
        {is_missing && <Badge tone="bad">missing</Badge>}
        {!!changed_files && <span title={`${counted(changed_files, "file")} changed`}>±{changed_files}</span>}
        {!!ahead && <span title={`${counted(ahead, "commit")} ahead`}>↑{ahead}</span>}
        {!fold.isOpen && <ActivityMark of={own} />}
      </Row>
      {fold.isOpen && <TerminalRows level={5} terminals={own} />}
    </>
  );
}

export function RepositoryRows({
  site,
  repository,
  terminals,
  isShown,
}: Props & { repository: RepositoryView; isShown: boolean }) {
  const [{ id, name, path }, place, isPaused] = [repository, placeOf(site), !isUp(site)];
  const fold = useFold(id);
  const isAwake = site.kind === "host" || terminals.some(({ status }) => status === "live");
  const pollMs = isAwake && isShown && fold.isOpen ? POLL_MS : Infinity;
  const query = useQuery("worktrees.list", { ...place, repository: id }, { pollMs, isPaused });
  const [worktrees, refetch] = [query.data?.items, query.refetch];
  const inside = terminals.filter(({ worktree }) => worktrees?.some(({ path }) => path === worktree));
  const resting = inside.flatMap(({ id, activity }) => (activity === "working" ? [] : [id])).join();

  useLayoutEffect(() => {
    if (worktrees) knownWorktrees.update((known) => new Map(known).set(id, worktrees));
  }, [id, worktrees]);

  useEffect(() => {
    const timer = resting && !isPaused ? setTimeout(refetch, SETTLING_MS) : undefined;
    return () => clearTimeout(timer);
  }, [resting, isPaused, refetch]);

  if (!isShown) return null;
  const newWorktree = !isPaused && newWorktreeItem(repository);
  return (
    <>
      <Row
        level={3}
        icon="repository"
        label={name}
        hint={path}
        fold={fold}
        isFaint={isPaused}
        quick={[newWorktree]}
        menu={[
          newWorktree,
          !isPaused && { label: "Refresh", icon: "refresh", run: refetch },
          "-",
          { label: "Forget repository…", icon: "close", run: () => forgetRepository(repository) },
        ]}
      >
        {!fold.isOpen && <ActivityMark of={inside} />}
      </Row>
      {fold.isOpen && !isPaused && <ErrorRow level={4} {...query} />}
      {fold.isOpen &&
        worktrees?.map((worktree) => (
          <WorktreeRows key={worktree.path} site={site} worktree={worktree} terminals={terminals} />
        ))}
    </>
  );
}
