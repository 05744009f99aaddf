import type { ReactNode } from "react";
import type { Query } from "../../api/query.ts";
import { Button, Empty, Loaded } from "../../ui/kit.ts";

interface SubjectProps<Data> {
  /** Such as `sandbox "dev"`. */
  name: string;
  query: Query<Data>;
  close(): void;
  children(data: Data): ReactNode;
}

/** What a view is about, which may be removed while its pane lives on. */
export function Subject<Data>({ name, query, close, children }: SubjectProps<Data>) {
  if (query.error?.code !== "not_found") return <Loaded query={query}>{children}</Loaded>;
  return (
    <Empty icon="trash" title={`There is no ${name}`} actions={<Button onClick={close}>Close this pane</Button>}>
      It has been removed, or is no longer shared with you.
    </Empty>
  );
}
