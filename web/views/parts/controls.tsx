import { type ComponentProps, type ReactNode, useState } from "react";
import { Button, Copyable, confirm, Dialog, showDialog, toast, toastError } from "../../ui/kit.ts";

interface DeedProps extends Omit<ComponentProps<typeof Button>, "onClick" | "busy"> {
  /** It is asked first. */
  ask?: Parameters<typeof confirm>[0];
  run(): Promise<unknown>;
}

/** A button that is busy until its work is over, and tells of a failure. */
export function Deed({ ask, run, ...button }: DeedProps) {
  const [isBusy, setBusy] = useState(false);
  async function act() {
    if (ask && !(await confirm(ask))) return;
    setBusy(true);
    await run().catch(toastError);
    setBusy(false);
  }
  return <Button busy={isBusy} onClick={act} {...button} />;
}

interface SegmentsProps<Value extends string> {
  label: string;
  /** Each value, and what its button says. */
  options: Record<Value, string>;
  value: Value;
  onChange(value: NoInfer<Value>): void;
}

export function Segments<Value extends string>({ label, options, value, onChange }: SegmentsProps<Value>) {
  return (
    <fieldset className="segments" aria-label={label}>
      {(Object.keys(options) as Value[]).map((each) => (
        <button key={each} type="button" aria-pressed={each === value} onClick={() => onChange(each)}>
          {options[each]}
        </button>
      ))}
    </fieldset>
  );
}

/** For a secret that the gateway will not tell again. */
export function showOnce({
  title,
  label,
  text,
  about,
}: Record<"title" | "label" | "text", string> & { about: ReactNode }) {
  showDialog((close) => (
    <Dialog title={title} onClose={close} footer={<Button onClick={close}>Done</Button>}>
      <div className="stack">
        <Copyable text={text} label={label} />
        <p className="prose">Copy it now: it is not shown again. {about}</p>
      </div>
    </Dialog>
  ));
}

export function tellWarnings({ warnings }: { warnings: string[] }): void {
  for (const warning of warnings) toast(warning, { tone: "warn" });
}

/** A form's field, as the words between its commas, spaces and lines. */
export function wordsIn(form: FormData, name: string): string[] {
  return String(form.get(name) ?? "").match(/[^\s,]+/g) ?? [];
}
