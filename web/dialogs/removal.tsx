// A removal that is first tried gently. Force is offered only beside the refusal that names what it would destroy.
import { useState } from "react";
import { asFailure } from "../api/client.ts";
import { Checkbox, FormDialog, showDialog } from "../ui/kit.ts";

// Force would not help with these.
const OTHER_FAILURES = ["not_found", "permission_denied", "unauthenticated", "rate_limited", "internal"];

interface Removal {
  title: string;
  body: string;
  /** What is agreed to by forcing it. */
  consent: string;
  remove(force: boolean): Promise<unknown>;
}

function RemovalDialog({ title, body, consent, remove, onClose }: Removal & { onClose(): void }) {
  const [isRefused, setIsRefused] = useState(false);
  const submit = (form: FormData) =>
    remove(form.has("force")).catch((error) => {
      if (!OTHER_FAILURES.includes(asFailure(error).code)) setIsRefused(true);
      throw error;
    });
  return (
    <FormDialog
      title={title}
      action={isRefused ? "Remove anyway" : "Remove"}
      danger
      onSubmit={submit}
      onClose={onClose}
    >
      <p className="prose">{body}</p>
      {isRefused && (
        <div className="consent">
          <Checkbox name="force" required label={consent} />
        </div>
      )}
    </FormDialog>
  );
}

export function removeWithCare(removal: Removal): void {
  showDialog((close) => <RemovalDialog {...removal} onClose={close} />);
}
