import type { RepositoryView, TerminalView, WorktreeView } from "../../src/api/operations/all.ts";
import { mutate } from "../api/query.ts";
import { openTerminal } from "../layout/opening.ts";
import { branchOf, placeOf } from "../live/sites.ts";
import type { Place } from "../shell/context.ts";
import { keptStore } from "../support/store.ts";
import { counted } from "../support/text.ts";
import { Checkbox, Field, FormDialog, Input, type MenuItem, showDialog, textIn } from "../ui/kit.ts";
import { removeWithCare } from "./removal.tsx";

const AGENTS = ["claude", "codex", "gemini", "opencode"];

/** Only its program is kept: the rest is a task's own, and may be private. */
const lastProgram = keptStore("worktree-program", "");

function NewWorktreeDialog({ repository, onClose }: { repository: RepositoryView; onClose(): void }) {
  const place = placeOf(repository.place);
  async function create(form: FormData) {
    const [branch = "", base, typed] = ["branch", "base", "command"].map((name) => textIn(form, name));
    const { path } = await mutate("worktrees.create", { ...place, repository: repository.id, branch, base });
    lastProgram.set(/^[\w-]+(?= |$)/.exec(typed ?? "")?.[0] ?? "");
    if (form.has("terminal")) void openTerminal({ ...place, worktree: path, typed });
  }
  return (
    <FormDialog title={`New worktree of ${repository.name}`} action="Create" onSubmit={create} onClose={onClose}>
      <Field label="Branch" hint="It is made if there is none of that name.">
        <Input name="branch" required placeholder="fix-login" />
      </Field>
      <Field label="Starting from">
        <Input name="base" placeholder="The main worktree's HEAD" />
      </Field>
      <Checkbox name="terminal" defaultChecked label="Open a terminal in it" />
      <Field label="And run" hint="It is entered at the shell's prompt.">
        <Input
          name="command"
          className="mono"
          list="agents"
          defaultValue={lastProgram.get()}
          placeholder={'claude "Fix the login form"'}
        />
      </Field>
      <datalist id="agents">
        {AGENTS.map((agent) => (
          <option key={agent} value={agent} />
        ))}
      </datalist>
    </FormDialog>
  );
}

export function newWorktreeItem(repository: RepositoryView): MenuItem {
  const run = () => showDialog((close) => <NewWorktreeDialog repository={repository} onClose={close} />);
  return { label: "New worktree…", icon: "plus", run };
}

export function removeWorktree(place: Place, worktree: WorktreeView, terminals: TerminalView[]): void {
  const running = terminals.filter(({ status }) => status !== "exited").length;
  removeWithCare({
    title: `Remove the worktree of ${branchOf(worktree)}?`,
    body: `This deletes ${worktree.path}.${running > 0 ? ` It has ${counted(running, "terminal")}.` : ""}`,
    consent: "Delete it, and lose that work",
    remove: (force) => mutate("worktrees.remove", { ...place, worktree: worktree.path, force }),
  });
}
