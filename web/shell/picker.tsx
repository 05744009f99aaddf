// A list that is narrowed by typing, and chosen from by the keyboard.
import { type KeyboardEvent, useEffect, useId, useState } from "react";
import type { TerminalView } from "../../src/api/operations/all.ts";
import { ActivityMark } from "../terminal/activity.tsx";
import { Icon, Input, type MenuItem } from "../ui/kit.ts";

const MAX_SHOWN = 100;

export interface Entry extends MenuItem {
  /** Where it is, or would act. */
  where?: string;
  terminal?: TerminalView;
}

/** Those that have every word. One whose label starts with them comes before one that merely has them. */
function matching(entries: Entry[], text: string): Entry[] {
  const wanted = text.toLowerCase().trim();
  const found = entries.filter(({ label, where = "" }) =>
    wanted.split(/\s+/).every((word) => `${label} ${where}`.toLowerCase().includes(word)),
  );
  const rank = ({ label }: Entry) => Number(!label.toLowerCase().startsWith(wanted));
  return found.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_SHOWN);
}

export function Picker({ label, entries, onPick }: { label: string; entries: Entry[]; onPick?(): void }) {
  const id = useId();
  const [{ text, wantedIndex }, setState] = useState({ text: "", wantedIndex: 0 });
  const found = matching(entries, text);
  const index = Math.min(wantedIndex, found.length - 1);
  const activeId = `${id}-${index}`;

  useEffect(() => {
    document.getElementById(activeId)?.scrollIntoView({ block: "nearest" });
  }, [activeId]);

  function pick(entry: Entry | undefined) {
    if (!entry) return;
    onPick?.();
    entry.run();
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (step !== undefined) setState({ text, wantedIndex: (index + step) % found.length || 0 });
    else if (event.key === "Enter" && !event.nativeEvent.isComposing) pick(found[index]);
    else return;
    event.preventDefault();
  }

  return (
    <div className="picker">
      <div className="picker-field">
        <Icon name="search" />
        <Input
          data-autofocus
          role="combobox"
          aria-label={label}
          aria-expanded="true"
          aria-controls={id}
          aria-activedescendant={activeId}
          placeholder={`${label}…`}
          value={text}
          onChange={({ target }) => setState({ text: target.value, wantedIndex: 0 })}
          onKeyDown={onKeyDown}
        />
      </div>
      <div id={id} className="picker-list" role="listbox" aria-label={label} tabIndex={-1}>
        {found.map((entry, at) => {
          const key = `${id}-${at}`;
          return (
            <button
              key={key}
              id={key}
              type="button"
              role="option"
              tabIndex={-1}
              aria-selected={at === index}
              onPointerMove={() => at === index || setState({ text, wantedIndex: at })}
              onClick={() => pick(entry)}
            >
              <Icon name={entry.icon ?? "info"} />
              <span className="grow truncate">
                {entry.label} <span className="detail">{entry.where}</span>
              </span>
              {entry.terminal && <ActivityMark of={[entry.terminal]} worded />}
              {entry.detail && <kbd>{entry.detail}</kbd>}
            </button>
          );
        })}
        {found.length === 0 && <p role="status">Nothing has those words. Try fewer.</p>}
      </div>
    </div>
  );
}
