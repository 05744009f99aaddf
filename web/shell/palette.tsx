import { flushSync } from "react-dom";
import { type MenuItem, Modal } from "../ui/kit.ts";
import { useChanges, useOpenings, useRunning } from "./openings.ts";
import { Picker } from "./picker.tsx";

export function Palette({ commands, onClose }: { commands: MenuItem[]; onClose(): void }) {
  const entries = [...useRunning(), ...useOpenings(), ...useChanges(), ...commands];
  // It is gone, and the focus is back, before the entry acts.
  return (
    <Modal title="Command palette" className="palette" isLight onClose={onClose}>
      <Picker label="Go to or run" entries={entries} onPick={() => flushSync(onClose)} />
    </Modal>
  );
}
