// The keys that a phone's keyboard lacks.
import { useFocused } from "../layout/focus.ts";
import { boundTo, layout } from "../layout/stored.ts";
import { useStore } from "../support/store.ts";
import { Button, type IconName } from "../ui/kit.ts";
import { isCtrlHeld } from "./emulator.ts";
import { screenIn } from "./screens.ts";

const KEYS = { Esc: "\x1b", Tab: "\t", "^C": "\x03" };
const ARROWS: [string, IconName, string][] = [
  ["Left", "arrow-left", "D"],
  ["Down", "arrow-down", "B"],
  ["Up", "arrow-up", "A"],
  ["Right", "arrow-right", "C"],
];

export function KeyRow() {
  const { pane } = useFocused();
  const isHeld = useStore(isCtrlHeld);
  if (!pane || pane.view || !boundTo(layout.get(), pane.pane)) return null;
  const emulator = () => screenIn(pane.pane)?.emulator;
  const arrow = (letter: string) => {
    if (isHeld) return `\x1b[1;5${letter}`;
    return `\x1b${emulator()?.modes.applicationCursorKeysMode ? "O" : "["}${letter}`;
  };
  // If a key took the focus, the phone would put its keyboard away.
  return (
    <div className="key-row" role="toolbar" aria-label="Terminal keys" onMouseDown={(event) => event.preventDefault()}>
      {Object.entries(KEYS).map(([name, text]) => (
        <Button key={name} onClick={() => emulator()?.input(text)}>
          {name}
        </Button>
      ))}
      <Button aria-pressed={isHeld} onClick={() => isCtrlHeld.set(!isHeld)}>
        Ctrl
      </Button>
      {ARROWS.map(([name, icon, letter]) => (
        <Button key={name} icon={icon} aria-label={name} onClick={() => emulator()?.input(arrow(letter))} />
      ))}
    </div>
  );
}
