import type { OperationName } from "../../api/operations/all.ts";
import type { Handlers } from "../call.ts";
import { HOST_WORK } from "./host-work.ts";
import { HOSTS } from "./hosts.ts";
import { IMAGES } from "./images.ts";
import { INVITES } from "./invites.ts";
import { LAYOUT } from "./layout.ts";
import { LIFE } from "./life.ts";
import { MEMBERS } from "./members.ts";
import { ORGS } from "./orgs.ts";
import { POOL } from "./pool.ts";
import { PORTS } from "./ports.ts";
import { REPOSITORIES } from "./repositories.ts";
import { REVIEWS } from "./reviews.ts";
import { SANDBOXES } from "./sandboxes.ts";
import { SECRETS } from "./secrets.ts";
import { SESSIONS } from "./sessions.ts";
import { TERMINALS } from "./terminals.ts";
import { TOKENS } from "./tokens.ts";
import { VOLUMES } from "./volumes.ts";
import { WORK } from "./work.ts";
import { WORKSPACES } from "./workspaces.ts";
import { WORKTREES } from "./worktrees.ts";

/** The compiler holds that every operation has one. Accepting an invite has no caller yet, and is apart. */
export const HANDLERS: Handlers<Exclude<OperationName, "invites.accept">> = {
  ...ORGS,
  ...MEMBERS,
  ...INVITES,
  ...TOKENS,
  ...SESSIONS,
  ...LAYOUT,
  ...SECRETS,
  ...SANDBOXES,
  ...LIFE,
  ...WORK,
  ...IMAGES,
  ...VOLUMES,
  ...WORKSPACES,
  ...PORTS,
  ...POOL,
  ...REVIEWS,
  ...HOSTS,
  ...HOST_WORK,
  ...TERMINALS,
  ...REPOSITORIES,
  ...WORKTREES,
};
