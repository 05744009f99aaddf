// What is shown in place of content, or beside it: nothing yet, nothing at all, or a failure.
import type { ReactNode } from "react";
import type { Query } from "../api/query.ts";
import type { Tone } from "./badge.tsx";
import { Button } from "./button.tsx";
import { Icon, type IconName } from "./icons.tsx";

/** The gateway's messages put commands between backticks. */
export function Message({ text }: { text: string }) {
  return text.split(/`([^`\n]+)`/).map((part, index) => {
    const key = `${index}`;
    return index % 2 === 1 ? <code key={key}>{part}</code> : part;
  });
}

interface EmptyProps {
  icon: IconName;
  title: string;
  /** What to do about it. */
  children?: ReactNode;
  actions?: ReactNode;
}

export function Empty({ icon, title, children, actions }: EmptyProps) {
  return (
    <div className="empty">
      <Icon name={icon} />
      <h3>{title}</h3>
      {children && <p>{children}</p>}
      {actions && <div className="row">{actions}</div>}
    </div>
  );
}

export function Note({
  tone = "neutral",
  children,
  actions,
}: {
  tone?: Tone;
  children: ReactNode;
  actions?: ReactNode;
}) {
  return (
    <div className="note" data-tone={tone} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={tone === "bad" || tone === "warn" ? "alert" : "info"} />
      <div>{children}</div>
      {actions}
    </div>
  );
}

interface ErrorProps {
  error: { message: string } | undefined;
  retry?: () => unknown;
}

function Retry({ retry }: Pick<ErrorProps, "retry">) {
  return (
    retry && (
      <Button small icon="refresh" onClick={() => retry()}>
        Try again
      </Button>
    )
  );
}

/** A line beside other content. Nothing if there is no error. */
export function ErrorNote({ error, retry }: ErrorProps) {
  return (
    error && (
      <Note tone="bad" actions={<Retry retry={retry} />}>
        <Message text={error.message} />
      </Note>
    )
  );
}

/** In place of the content. */
export function ErrorState({ title = "This could not be loaded", error, retry }: ErrorProps & { title?: string }) {
  return (
    <div className="empty-frame" role="alert">
      <Empty icon="alert" title={title} actions={<Retry retry={retry} />}>
        <Message text={error?.message ?? ""} />
      </Empty>
    </div>
  );
}

export function Loading() {
  return (
    <div className="empty loading" role="status" aria-label="Loading">
      <span className="spinner" />
    </div>
  );
}

/** A query's data. If the last try failed, that is said above what was known before, or in its place. */
export function Loaded<Data>({ query, children }: { query: Query<Data>; children(data: Data): ReactNode }) {
  const { data, error, refetch } = query;
  if (data === undefined) return error ? <ErrorState error={error} retry={refetch} /> : <Loading />;
  return (
    <>
      <ErrorNote error={error} retry={refetch} />
      {children(data)}
    </>
  );
}
