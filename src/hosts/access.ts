// How a host is reached: the seam between the relay's client, and ssh or this machine.
import { HoldfastError } from "../api/errors.ts";

/** A program whose stdin and stdout are those of `sh` on the host. */
export interface Launch {
  program: string;
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
}

export interface OfferedKey {
  type: string;
  fingerprint: string;
  /** Writes it to known_hosts. */
  trust(): Promise<void>;
}

/** A host that was reached, and that trying again soon would not mend. */
export class Rebuff extends HoldfastError {
  readonly status: "disconnected" | "untrusted" | "refused";
  readonly offered: OfferedKey | null;

  constructor(status: Rebuff["status"], message: string, offered: OfferedKey | null = null) {
    super("unavailable", message);
    this.status = status;
    this.offered = offered;
  }
}

export interface Access {
  /** It is asked for each link. Only the one for terminals may have the user's agent forwarded. */
  launch(purpose: "terminals" | "bulk"): Promise<Launch>;
  /** Whether what the program has said on stderr forbids a link that it would go on with. */
  forbids(said: string): boolean;
  /** For a launch that ended having said this. Null if there is nothing to add. */
  explain(said: string): Promise<Rebuff | null>;
}

/** The gateway's own machine, as the gateway's own user. */
export function localAccess(shell: string): Access {
  const kept = Object.entries(process.env).filter(([name]) => !/^(npm_|HOLDFAST_DATABASE$)/.test(name));
  const env = { SHELL: shell, ...Object.fromEntries(kept) };
  return {
    launch: async () => ({ program: "/bin/sh", args: [], cwd: "/", env }),
    forbids: () => false,
    explain: async () => null,
  };
}
