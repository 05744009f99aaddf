import type { TerminalView } from "../../src/api/operations/all.ts";
import { isOwn } from "../api/session.ts";
import { endTerminal } from "../layout/closing.tsx";
import { useFocused } from "../layout/focus.ts";
import { terminalIn } from "../layout/labels.ts";
import { showTerminal } from "../layout/opening.ts";
import { titleOf } from "../live/terminals.ts";
import { useWorkbench } from "../shell/context.ts";
import { ActivityMark } from "../terminal/activity.tsx";
import { copyText } from "../ui/kit.ts";
import { Row } from "./tree.tsx";

export function TerminalRows({ level, terminals }: { level: number; terminals: TerminalView[] }) {
  const { can } = useWorkbench();
  const { pane } = useFocused();
  return terminals.map((terminal) => (
    <Row
      key={terminal.id}
      level={level}
      icon="terminal"
      label={titleOf(terminal)}
      hint={terminal.attention?.message || titleOf(terminal)}
      isCurrent={!!pane && terminalIn(pane)?.id === terminal.id}
      isFaint={terminal.status !== "live"}
      open={(target) => showTerminal(terminal, target)}
      menu={[
        { label: "Open to the right", icon: "split-right", run: () => showTerminal(terminal, "row") },
        { label: "Open below", icon: "split-down", run: () => showTerminal(terminal, "column") },
        { label: "Copy its id", icon: "copy", run: () => copyText(terminal.id) },
        "-",
        can("terminals.close") && {
          label: "End terminal",
          icon: "trash",
          danger: true,
          run: () => endTerminal(terminal),
        },
      ]}
    >
      {!isOwn(terminal) && <span className="truncate">{terminal.created_by}</span>}
      <ActivityMark of={[terminal]} />
    </Row>
  ));
}
