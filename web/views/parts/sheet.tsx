// The frame of a view that is read from top to bottom: a heading, and sections of rows.
import type { ReactNode } from "react";
import { Icon, type IconName } from "../../ui/kit.ts";
import "./sheet.css";

interface Headed {
  title: string;
  /** A sentence under the title. */
  about?: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
}

export function Sheet({ title, about, badge, actions, children }: Headed & { badge?: ReactNode }) {
  return (
    <div className="sheet">
      <header>
        <div className="sheet-words">
          <div className="row">
            <h2>{title}</h2>
            {badge}
          </div>
          {about && <p className="muted">{about}</p>}
        </div>
        {actions && <div className="sheet-actions">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

export function Section({ title, about, actions, children }: Headed) {
  return (
    <section aria-label={title}>
      <header>
        <div className="sheet-words">
          <h3>{title}</h3>
          {about && <p className="hint">{about}</p>}
        </div>
        {actions && <div className="sheet-actions">{actions}</div>}
      </header>
      {children}
    </section>
  );
}

/** `empty` says what to do while there are none. */
export function Entries({ empty, children }: { empty?: ReactNode; children: ReactNode[] }) {
  if (children.some(Boolean)) return <ul className="entries">{children}</ul>;
  return empty && <p className="entries entries-none">{empty}</p>;
}

interface EntryProps {
  icon?: IconName;
  title: ReactNode;
  badges?: ReactNode;
  about?: ReactNode;
  /** Its controls. */
  children?: ReactNode;
}

export function Entry({ icon, title, badges, about, children }: EntryProps) {
  return (
    <li>
      {icon && <Icon name={icon} />}
      <div className="sheet-words">
        <div className="entry-title">
          <strong>{title}</strong>
          {badges}
        </div>
        {about && <div className="hint">{about}</div>}
      </div>
      {children && <div className="sheet-actions">{children}</div>}
    </li>
  );
}

/** Those that are empty are left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  return (
    <dl className="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
