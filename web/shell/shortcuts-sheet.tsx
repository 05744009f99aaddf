import { Dialog } from "../ui/kit.ts";
import { commandItems, shortcutText } from "./commands.tsx";

export function ShortcutsSheet({ onClose }: { onClose(): void }) {
  const shortcuts = [
    ...commandItems().filter(({ detail }) => detail),
    { label: "Paste (on a Mac, ⌘V)", detail: shortcutText("V") },
    { label: "Select in vim or htop", detail: "Shift+drag" },
    { label: "Open a row beside the pane", detail: "Alt+Enter" },
    { label: "A sidebar row's menu", detail: "." },
    { label: "Resize, on a divider", detail: "Arrows" },
  ];
  return (
    <Dialog title="Keyboard shortcuts" wide onClose={onClose}>
      <dl className="shortcuts">
        {shortcuts.map(({ label, detail }) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>
              <kbd>{detail}</kbd>
            </dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}
