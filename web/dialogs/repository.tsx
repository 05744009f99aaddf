import { useState } from "react";
import type { RepositoryView } from "../../src/api/operations/all.ts";
import { mutate } from "../api/query.ts";
import { placeOf, type Site } from "../live/sites.ts";
import { baseName } from "../support/text.ts";
import { confirm, Field, FormDialog, Input, textIn, toastError } from "../ui/kit.ts";

export function AddRepositoryDialog({ site, onClose }: { site: Site; onClose(): void }) {
  const [url, setUrl] = useState("");
  const clone = url.trim() || undefined;
  const usualFolder = baseName(clone ?? "").replace(/^.*:|\.git$/g, "");
  const add = (form: FormData) =>
    mutate("repositories.create", { ...placeOf(site), path: textIn(form, "path") ?? usualFolder, clone }, "worktrees");
  return (
    <FormDialog
      title={`Add a repository on ${site.name}`}
      action={clone ? "Clone" : "Add"}
      onSubmit={add}
      onClose={onClose}
    >
      <Field label="Folder" hint={`A relative one starts at the ${site.kind === "host" ? "home" : "working"} folder.`}>
        <Input name="path" required={!usualFolder} placeholder={usualFolder || "code/my-project"} />
      </Field>
      <Field label="Clone from" hint="Leave it empty if the repository is in that folder already.">
        <Input
          placeholder="git@example.com:team/my-project.git"
          value={url}
          onChange={({ target }) => setUrl(target.value)}
        />
      </Field>
    </FormDialog>
  );
}

export async function forgetRepository({ id, name, place }: RepositoryView): Promise<void> {
  const body = `It leaves the sidebar. Its files, worktrees and terminals stay on ${place.name}.`;
  if (await confirm({ title: `Forget ${name}?`, body, action: "Forget" }))
    await mutate("repositories.remove", { ...placeOf(place), repository: id }).catch(toastError);
}
