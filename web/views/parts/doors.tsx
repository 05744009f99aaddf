import { useWorkbench } from "../../shell/context.ts";
import { Button } from "../../ui/kit.ts";

/** The ways into a sandbox or a workspace. */
export function Doors({ sandbox, hasTerminal }: { sandbox: string; hasTerminal: boolean }) {
  const { can, openTerminal, openView } = useWorkbench();
  return (
    <>
      {hasTerminal && can("terminals.create") && (
        <Button tone="primary" icon="terminal" onClick={() => openTerminal({ sandbox })}>
          Terminal
        </Button>
      )}
      {can("files.list") && (
        <Button icon="folder" onClick={() => openView({ kind: "files", sandbox })}>
          Files
        </Button>
      )}
      <Button icon="globe" onClick={() => openView({ kind: "network", sandbox })}>
        Network
      </Button>
    </>
  );
}
