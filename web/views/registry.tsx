// What a pane shows when it has a `view`.
import type { ReactNode } from "react";
import type { View } from "../shell/context.ts";
import { baseName } from "../support/text.ts";
import { Empty, type IconName } from "../ui/kit.ts";
import { ReviewDiff } from "./diff/review.tsx";
import { WorktreeDiff } from "./diff/worktree.tsx";
import { Files } from "./files/files.tsx";
import { Network } from "./network/network.tsx";
import { Members } from "./org/members.tsx";
import { Secrets } from "./org/secrets.tsx";
import { Tokens } from "./org/tokens.tsx";
import { HostPorts } from "./ports.tsx";
import { SandboxSheet } from "./sandbox.tsx";
import { WorkspaceSheet } from "./workspace/workspace.tsx";

export interface ViewProps {
  view: View;
  /** Stores another view in this pane, such as the same at another path. It stays mounted if its kind does. */
  replace(view: View): void;
  close(): void;
}

interface ViewKind {
  icon: IconName;
  title(view: View): string;
  /** It fills a column of flex that scrolls. In a hidden tab it keeps its state, and its effects are ended. */
  Body(props: ViewProps): ReactNode;
}

function viewKind(icon: IconName, title: ViewKind["title"], Content: ViewKind["Body"]): ViewKind {
  function Body(props: ViewProps) {
    // What is half done about one thing must not carry over to another. Only a path is a move within it.
    const { path: _, ...subject } = props.view;
    return (
      <div className="view">
        <Content key={JSON.stringify(subject)} {...props} />
      </div>
    );
  }
  return { icon, title, Body };
}

function filesTitle({ host, sandbox, path }: View): string {
  return path ? `${baseName(path)} on ${host ?? sandbox}` : `Files of ${host ?? sandbox}`;
}

const KINDS = new Map<string | undefined, ViewKind>([
  ["diff", viewKind("diff", ({ worktree = "" }) => `Changes in ${baseName(worktree)}`, WorktreeDiff)],
  ["review", viewKind("diff", ({ box }) => `Review of ${box}`, ReviewDiff)],
  ["files", viewKind("folder", filesTitle, Files)],
  ["network", viewKind("globe", ({ sandbox }) => `Network of ${sandbox}`, Network)],
  ["workspace", viewKind("workspace", ({ workspace = "" }) => workspace, WorkspaceSheet)],
  ["sandbox", viewKind("box", ({ sandbox = "" }) => sandbox, SandboxSheet)],
  ["ports", viewKind("plug", ({ host }) => `Ports of ${host}`, HostPorts)],
  ["members", viewKind("members", () => "Members", Members)],
  ["tokens", viewKind("key", () => "Tokens", Tokens)],
  ["secrets", viewKind("lock", () => "Secrets", Secrets)],
]);

const UNKNOWN: ViewKind = {
  icon: "alert",
  title: ({ kind }) => kind ?? "View",
  Body: () => (
    <Empty icon="alert" title="This page does not know that view">
      Reload it, in case the gateway has been upgraded, or close the pane.
    </Empty>
  ),
};

export function kindOf(view: View): ViewKind {
  return KINDS.get(view.kind) ?? UNKNOWN;
}
