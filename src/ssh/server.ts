// Serves one SSH connection to one box, with nothing but what any client of that box may do.
import { HoldfastError } from "../api/errors.ts";
import type { Box } from "../box/box.ts";
import { ignore, within } from "../support/async.ts";
import { errorMessage } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { Connection, type Transport } from "./connection.ts";
import { Forwards } from "./forwards.ts";
import type { HostKey } from "./host-key.ts";
import { logIn } from "./login.ts";
import { serveSession } from "./session.ts";

// Whoever reads ssh's stderr waits for this process too, so a box that is paused or slow is not waited for.
const TIDYING_MS = 2000;

export interface SshOptions extends Transport {
  key: HostKey;
  /** For failures that end nothing but a forward. */
  onFailure(error: unknown): void;
}

/**
 * `withBox` lends the box, or throws why it cannot. Resolves to true when the client has left or the box has stopped,
 * and to false when the client has been told why it cannot come in. Throws what it could not tell the client.
 */
export async function serveSsh(
  withBox: (work: (box: Box) => Promise<void>) => Promise<void>,
  options: SshOptions,
): Promise<boolean> {
  const connection = new Connection(options, options.key);
  try {
    await withBox((box) => serveBox(connection, box, options));
    return true;
  } catch (error) {
    // With ControlPersist, ssh throws its proxy's stderr away.
    await connection.user;
    if (connection.disconnect(`holdfast: ${errorMessage(error)}`)) return false;
    throw error;
  }
}

async function serveBox(connection: Connection, box: Box, options: SshOptions): Promise<void> {
  const user = await connection.user;
  if (user === null) return connection.ended;
  const login = await logIn(box, user);

  const forwards = new Forwards(connection, login, options.onFailure);
  connection.requests.handlers = forwards.requests;
  connection.admit(async ({ type, data }) => {
    if (type === "session") return (channel) => serveSession(channel, login, () => forwards.agent());
    if (type === "direct-tcpip" || type === "direct-streamlocal@openssh.com") return forwards.enter(data);
    throw new HoldfastError("unsupported", `A box has no channels of the type ${quoted(type)}.`);
  });

  // As with a machine that shuts down. A shared connection that stayed would fail every later command.
  const watch = new AbortController();
  const onStop = () => connection.endWhenIdle(`holdfast: Box ${quoted(box.name)} has stopped.`);
  box.wait({ signal: watch.signal }).then(onStop, ignore);
  try {
    await connection.ended;
  } finally {
    watch.abort();
    await within(TIDYING_MS, forwards.close());
  }
}
