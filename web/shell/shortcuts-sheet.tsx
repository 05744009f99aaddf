import { Dialog, type MenuItem } from "../ui/kit.ts";

export type Shortcut = Pick<MenuItem, "label" | "detail">;

const GESTURES: Shortcut[] = [
  { label: "Select in vim or htop", detail: "Shift+drag" },
  { label: "Open a row beside the pane", detail: "Alt+Enter" },
  { label: "A sidebar row's menu", detail: "." },
  { label: "Resize, on a divider", detail: "Arrows" },
];

export function ShortcutsSheet({ shortcuts, onClose }: { shortcuts: Shortcut[]; onClose(): void }) {
  return (
    <Dialog title="Keyboard shortcuts" wide onClose={onClose}>
      <dl className="shortcuts">
        {[...shortcuts, ...GESTURES].map(({ label, detail }) => (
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
