import { flushSync } from "react-dom";
import { Modal } from "../ui/kit.ts";
import { commandItem, commandItems, themeItems } from "./commands.tsx";
import { useChanges, useOpenings, useRunning } from "./openings.ts";
import { Picker } from "./picker.tsx";

export function Palette({ onClose }: { onClose(): void }) {
  const { label } = commandItem("palette");
  const commands = commandItems().filter((command) => command.label !== label);
  const entries = [...useRunning(), ...useOpenings(), ...useChanges(), ...commands, ...themeItems()];
  // It is gone, and the focus is back, before the entry acts.
  return (
    <Modal title="Command palette" className="palette" isLight onClose={onClose}>
      <Picker label="Go to or run" entries={entries} onPick={() => flushSync(onClose)} />
    </Modal>
  );
}
