import { defineGroup } from "../command.ts";
import { commit, diff } from "./worktree/changes.ts";
import { add, ls, rm } from "./worktree/life.ts";

export default defineGroup("Make, review and remove git worktrees, on hosts and in boxes", {
  add,
  ls,
  diff,
  commit,
  rm,
});
