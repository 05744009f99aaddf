import { useState } from "react";
import { useAction } from "../../api/action.ts";
import { mutate, useQuery } from "../../api/query.ts";
import { type Place, useWorkbench } from "../../shell/context.ts";
import { counted } from "../../support/text.ts";
import { Button, Empty, ErrorNote, Textarea, toast } from "../../ui/kit.ts";
import { Segments } from "../parts/controls.tsx";
import { placeOf } from "../parts/place.ts";
import type { ViewProps } from "../registry.tsx";
import { Changes, type Chosen } from "./changes.tsx";

const SPANS = { commit: "Uncommitted", branch: "Whole branch" };
const POLL_MS = 5000;
const MAX_MESSAGE_ROWS = 6;

interface CommitProps {
  worktree: Place & { worktree: string };
  chosen: Chosen;
  message: string;
  setMessage(message: string): void;
}

function Commit({ worktree, chosen, message, setMessage }: CommitProps) {
  const [tried, setTried] = useState<string>();
  const commit = useAction(async () => {
    setTried(chosen.input.reviewed);
    const made = await mutate("worktrees.commit", { ...worktree, message, ...chosen.input });
    toast(`Committed ${counted(chosen.count, "file")} as ${made.commit.slice(0, 7)}.`);
    setMessage("");
    await chosen.done();
  });
  const isReady = message.trim() !== "" && chosen.count > 0;
  const submit = () => isReady && !commit.isPending && commit.run();
  return (
    <>
      {tried === chosen.input.reviewed && <ErrorNote error={commit.error} />}
      <Textarea
        className="grow"
        aria-label="Commit message"
        placeholder="Commit message"
        rows={Math.min(message.split("\n").length, MAX_MESSAGE_ROWS)}
        value={message}
        onChange={({ target }) => setMessage(target.value)}
        onKeyDown={({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && submit()}
      />
      <Button
        tone="primary"
        icon="commit"
        title="Ctrl+Enter"
        disabled={!isReady}
        busy={commit.isPending}
        onClick={submit}
      >
        Commit {counted(chosen.count, "file")}
      </Button>
    </>
  );
}

export function WorktreeDiff({ view }: ViewProps) {
  const { can, openTerminal } = useWorkbench();
  const worktree = { ...placeOf(view), worktree: view.worktree ?? "" };
  const [since, setSince] = useState<keyof typeof SPANS>("commit");
  // Here, so that a look at the whole branch does not lose it.
  const [message, setMessage] = useState("");
  const query = useQuery("worktrees.diff", { ...worktree, since }, { pollMs: POLL_MS });
  const empty = (
    <Empty
      icon="check"
      title={since === "commit" ? "Nothing to commit" : "Nothing on this branch yet"}
      actions={
        <>
          {since === "commit" && <Button onClick={() => setSince("branch")}>Show the whole branch</Button>}
          <Button icon="terminal" onClick={() => openTerminal(worktree, "row")}>
            Open a terminal here
          </Button>
        </>
      }
    >
      Changes to this worktree show here as they are made.
    </Empty>
  );
  return (
    <Changes
      key={since}
      query={query}
      heading={<Segments label="Changes to show" options={SPANS} value={since} onChange={setSince} />}
      empty={empty}
      conflictAdvice="did not merge. Resolve that in a terminal, and then commit."
      footer={
        since === "commit" &&
        can("worktrees.commit") &&
        ((chosen) => <Commit worktree={worktree} chosen={chosen} message={message} setMessage={setMessage} />)
      }
    />
  );
}
