import { Fragment, type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { useAction } from "../api/action.ts";
import { Store, useStore } from "../support/store.ts";
import { classes, randomId } from "../support/text.ts";
import { Button, IconButton } from "./button.tsx";
import { ErrorNote } from "./states.tsx";

const FIRST_FOCUS = ["[data-autofocus]", "input:not([type=checkbox]), textarea, select", "footer button"];

interface DialogProps {
  title: string;
  onClose(): void;
  children: ReactNode;
  wide?: boolean;
}

interface ModalProps extends Omit<DialogProps, "wide"> {
  className: string;
  /** A click outside closes it. */
  isLight?: boolean;
}

/** A modal <dialog> with nothing in it, which is open for as long as it is mounted. */
export function Modal({ title, onClose, className, isLight, children }: ModalProps) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    FIRST_FOCUS.map((selector) => dialog?.querySelector<HTMLElement>(selector))
      .find(Boolean)
      ?.focus();
    // Closing gives the focus back, which removing would not.
    return () => dialog?.close();
  }, []);
  return (
    <dialog
      ref={ref}
      className={className}
      aria-label={title}
      onPointerDown={({ target, currentTarget }) => isLight && target === currentTarget && onClose()}
      onClose={({ currentTarget }) => currentTarget.open || onClose()}
    >
      {children}
    </dialog>
  );
}

export function Dialog({ title, onClose, wide, children, footer }: DialogProps & { footer?: ReactNode }) {
  return (
    <Modal title={title} onClose={onClose} className={classes("dialog", wide && "wide")}>
      <header>
        <h2>{title}</h2>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      <div className="dialog-body">{children}</div>
      {footer && <footer>{footer}</footer>}
    </Modal>
  );
}

interface FormDialogProps extends DialogProps {
  /** What its button says. */
  action: string;
  danger?: boolean;
  /** The dialog closes when this resolves. If it rejects, it stays and shows why. */
  onSubmit(form: FormData): Promise<unknown>;
}

export function FormDialog({ action, danger, onSubmit, children, ...dialog }: FormDialogProps) {
  const id = useId();
  const submit = useAction(onSubmit);
  const footer = (
    <>
      <Button onClick={dialog.onClose}>Cancel</Button>
      <Button type="submit" form={id} tone={danger ? "danger" : "primary"} busy={submit.isPending}>
        {action}
      </Button>
    </>
  );
  return (
    <Dialog {...dialog} footer={footer}>
      <form
        id={id}
        className="stack"
        onSubmit={async (event) => {
          event.preventDefault();
          if (!submit.isPending && (await submit.run(new FormData(event.currentTarget)))) dialog.onClose();
        }}
      >
        {children}
        <ErrorNote error={submit.error} />
      </form>
    </Dialog>
  );
}

const shown = new Store<{ id: string; content: ReactNode }[]>([]);

/** Shows a dialog from an event's handler, until it calls `close`. */
export function showDialog(render: (close: () => void) => ReactNode): void {
  const id = randomId();
  const content = render(() => shown.update((dialogs) => dialogs.filter((dialog) => dialog.id !== id)));
  shown.update((dialogs) => [...dialogs, { id, content }]);
}

export function Dialogs() {
  return useStore(shown).map(({ id, content }) => <Fragment key={id}>{content}</Fragment>);
}

interface Question {
  title: string;
  body: ReactNode;
}

/** Resolves to the `action` that was chosen, or to undefined. The focus starts on Cancel. */
export function choose<Choice extends string>(
  { title, body }: Question,
  choices: { action: Choice; tone?: "primary" | "danger" }[],
): Promise<Choice | undefined> {
  return new Promise((resolve) =>
    showDialog((close) => {
      const answer = (choice?: Choice) => {
        close();
        resolve(choice);
      };
      const footer = (
        <>
          <Button onClick={() => answer()}>Cancel</Button>
          {choices.map(({ action, tone }) => (
            <Button key={action} tone={tone} onClick={() => answer(action)}>
              {action}
            </Button>
          ))}
        </>
      );
      return (
        <Dialog title={title} onClose={() => answer()} footer={footer}>
          <div className="prose">{body}</div>
        </Dialog>
      );
    }),
  );
}

export async function confirm({ action, danger, ...question }: Question & { action: string; danger?: boolean }) {
  return (await choose(question, [{ action, tone: danger ? "danger" : "primary" }])) !== undefined;
}
