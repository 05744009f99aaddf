import { useEffect, useRef, useState } from "react";
import { isDark } from "../shell/preferences.ts";
import { Store, useStore } from "../support/store.ts";
import { Button, IconButton, Input } from "../ui/kit.ts";
import { matchColorsFor } from "./colors.ts";
import type { Screen } from "./screen.ts";

/** The pane that is being searched. It is a new object each time that is asked for. */
export const finding = new Store<{ pane: string } | undefined>(undefined);

// Its marks have the colours of the theme that they were made in.
isDark.subscribe(() => finding.set(undefined));

function isPattern(text: string): boolean {
  try {
    return !!new RegExp(text);
  } catch {
    return false;
  }
}

export function FindBar({ screen: { search, emulator } }: { screen: Screen }) {
  const input = useRef<HTMLInputElement>(null);
  const asking = useStore(finding);
  const [query, setQuery] = useState({ text: "", caseSensitive: false, regex: false });
  const [{ resultIndex, resultCount }, setResults] = useState({ resultIndex: -1, resultCount: 0 });

  useEffect(() => {
    if (asking) input.current?.select();
  }, [asking]);

  useEffect(() => {
    const listening = search.onDidChangeResults(setResults);
    return () => {
      listening.dispose();
      search.clearDecorations();
    };
  }, [search]);

  /** The newest output is the likeliest to be wanted, so a search goes up from the end. */
  function find(direction: "findPrevious" | "findNext", { text, ...options } = query) {
    if (text && (!options.regex || isPattern(text)))
      search[direction](text, { ...options, decorations: matchColorsFor(isDark.get()) });
  }

  function change(part: Partial<typeof query>) {
    setQuery({ ...query, ...part });
    setResults({ resultIndex: -1, resultCount: 0 });
    search.clearDecorations();
    emulator.clearSelection();
    find("findPrevious", { ...query, ...part });
  }

  function close() {
    finding.set(undefined);
    emulator.focus();
  }

  const toggle = (option: "caseSensitive" | "regex", label: string, sign: string) => (
    <Button
      small
      tone="quiet"
      aria-label={label}
      title={label}
      aria-pressed={query[option]}
      onClick={() => change({ [option]: !query[option] })}
    >
      {sign}
    </Button>
  );
  const place = resultIndex < 0 ? `${resultCount} found` : `${resultIndex + 1} of ${resultCount}`;
  return (
    <search className="find-bar" onKeyDown={({ key }) => key === "Escape" && close()}>
      <Input
        ref={input}
        aria-label="Find in the terminal"
        placeholder="Find"
        value={query.text}
        onChange={({ target }) => change({ text: target.value })}
        onKeyDown={({ key, shiftKey }) => key === "Enter" && find(shiftKey ? "findNext" : "findPrevious")}
      />
      <output>{query.text && (resultCount > 0 ? place : "No match")}</output>
      {toggle("caseSensitive", "Match case", "Aa")}
      {toggle("regex", "Regular expression", ".*")}
      <IconButton icon="arrow-up" label="Earlier match" onClick={() => find("findPrevious")} />
      <IconButton icon="arrow-down" label="Later match" onClick={() => find("findNext")} />
      <IconButton icon="close" label="Stop finding" onClick={close} />
    </search>
  );
}
