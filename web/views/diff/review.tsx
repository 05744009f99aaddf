import { mutate, useQuery } from "../../api/query.ts";
import { counted } from "../../support/text.ts";
import { Empty, Icon, toast } from "../../ui/kit.ts";
import { Deed } from "../parts/controls.tsx";
import type { ViewProps } from "../registry.tsx";
import { Changes, type Chosen } from "./changes.tsx";

// Each reading walks the box's files, and leaves an entry in the audit log.
const POLL_MS = 30_000;

function Apply({ box, folder, chosen }: { box: string; folder: string; chosen: Chosen }) {
  const files = counted(chosen.count, "file");
  const hasConflict = chosen.files.some(({ conflict }) => conflict);
  async function apply() {
    const { applied, branches } = await mutate("reviews.apply", { box, ...chosen.input });
    const commits = branches.length > 0 ? ` Its commits are on ${branches.join(", ")}.` : "";
    toast(`Applied ${counted(applied, "change")}.${commits}`);
    await chosen.done();
  }
  return (
    <>
      <p className="muted grow">
        {hasConflict ? "Leave out what conflicts to apply the rest." : "The real folder is untouched until you apply."}
      </p>
      <Deed
        tone="primary"
        icon="check"
        disabled={chosen.count === 0 || hasConflict}
        ask={{
          title: `Apply ${files}?`,
          body: (
            <>
              This writes the changes to <code>{folder}</code>, and deletes what the box has deleted.
            </>
          ),
          action: "Apply",
        }}
        run={apply}
      >
        Apply {files}
      </Deed>
    </>
  );
}

export function ReviewDiff({ view: { box = "" } }: ViewProps) {
  const query = useQuery("reviews.diff", { box }, { pollMs: POLL_MS });
  const folder = query.data?.folder ?? "";
  return (
    <Changes
      query={query}
      heading={
        <span className="row diff-folder" title={folder}>
          <Icon name="folder" />
          <code className="truncate">{folder}</code>
        </span>
      }
      empty={
        <Empty icon="check" title="Nothing to review">
          What this box changes shows here, and reaches the real folder only when you apply it.
        </Empty>
      }
      conflictAdvice="changed in the real folder too, and cannot be applied. Merge that by hand."
      footer={(chosen) => <Apply box={box} folder={folder} chosen={chosen} />}
    />
  );
}
