import { type ComponentProps, createContext, type ReactNode, use, useId } from "react";
import { classes } from "../support/text.ts";

const FieldContext = createContext<{ id?: string; "aria-describedby"?: string | undefined }>({});

/** Labels the one Input, Textarea or Select in it. */
export function Field({ label, hint, children }: { label: string; hint?: ReactNode; children: ReactNode }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <FieldContext value={{ id, "aria-describedby": hint ? `${id}-hint` : undefined }}>{children}</FieldContext>
      {hint && (
        <p className="hint" id={`${id}-hint`}>
          {hint}
        </p>
      )}
    </div>
  );
}

const AS_TYPED = { autoComplete: "off", autoCapitalize: "off", autoCorrect: "off", spellCheck: false };

export function Input({ className, ...rest }: ComponentProps<"input">) {
  return <input className={classes("input", className)} {...AS_TYPED} {...use(FieldContext)} {...rest} />;
}

export function Textarea({ className, ...rest }: ComponentProps<"textarea">) {
  return <textarea className={classes("input", className)} {...AS_TYPED} {...use(FieldContext)} {...rest} />;
}

export function Select({ className, ...rest }: ComponentProps<"select">) {
  return <select className={classes("input", className)} {...use(FieldContext)} {...rest} />;
}

export function Checkbox({ label, ...rest }: ComponentProps<"input"> & { label: ReactNode }) {
  return (
    <label className="checkbox">
      <input type="checkbox" {...rest} />
      <span>{label}</span>
    </label>
  );
}

/** A form's field, trimmed. Undefined if it is empty. */
export function textIn(form: FormData, name: string): string | undefined {
  return String(form.get(name) ?? "").trim() || undefined;
}
