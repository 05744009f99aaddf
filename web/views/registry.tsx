// What a pane shows when it has a `view`.
import type { ReactNode } from "react";
import type { View } from "../shell/context.ts";
import { Empty, type IconName } from "../ui/kit.ts";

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

const KINDS = new Map<string | undefined, ViewKind>();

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

/** The dialogs that the sidebar and the palette offer, to those whose role allows `operation`. */
export const CREATORS: {
  operation: "workspaces.create" | "sandboxes.create";
  Dialog(props: { onClose(): void }): ReactNode;
}[] = [];
