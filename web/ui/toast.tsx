import { asFailure } from "../api/client.ts";
import { Store, useStore } from "../support/store.ts";
import { randomId } from "../support/text.ts";
import type { Tone } from "./badge.tsx";
import { Button, IconButton } from "./button.tsx";
import { Icon, type IconName } from "./icons.tsx";
import { Message } from "./states.tsx";

const MAX_TOASTS = 4;
const BRIEF_MS = 4000;
// For one that has to be read, or acted on.
const LASTING_MS = 12_000;

interface Toast {
  /** It takes the place of another with this id. */
  id?: string;
  title?: string;
  tone?: Tone;
  icon?: IconName;
  action?: { label: string; run(): void };
}

const toasts = new Store<(Toast & { id: string; text: string })[]>([]);

export function dismissToast(id: string): void {
  if (toasts.get().some((one) => one.id === id)) toasts.update((all) => all.filter((one) => one.id !== id));
}

export function toast(text: string, options: Toast = {}): void {
  const added = { id: text || randomId(), text, ...options };
  toasts.update((all) => [...all.filter(({ id }) => id !== added.id), added].slice(-MAX_TOASTS));
  const lifeMs = options.action || options.tone === "bad" ? LASTING_MS : BRIEF_MS;
  setTimeout(() => toasts.get().includes(added) && dismissToast(added.id), lifeMs);
}

/** For a failure that has no form to be shown in: `mutate(…).catch(toastError)`. */
export function toastError(error: unknown): void {
  toast(asFailure(error).message, { tone: "bad" });
}

export function Toasts() {
  return (
    <section className="toasts" aria-label="Notifications" aria-live="polite">
      {useStore(toasts).map(({ id, text, title, tone = "good", icon, action }) => (
        <div key={id} className="toast" data-tone={tone}>
          <Icon name={icon ?? (tone === "good" ? "check" : "alert")} />
          <div>
            {title && <strong className="truncate">{title}</strong>}
            <Message text={text} />
          </div>
          {action && (
            <Button
              small
              onClick={() => {
                dismissToast(id);
                action.run();
              }}
            >
              {action.label}
            </Button>
          )}
          <IconButton icon="close" label="Dismiss" onClick={() => dismissToast(id)} />
        </div>
      ))}
    </section>
  );
}
