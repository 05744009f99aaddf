// The TCP ports that programs in a box listen on.
import type { FileSession } from "../keeper/files/session.ts";
import { errorCode } from "../support/failures.ts";

// Listeners come first in these tables, and a line is under 200 bytes.
const MAX_TABLE_BYTES = 256 * 1024;
const LISTENER = /^ *\d+: [\dA-F]+:([\dA-F]{4}) \S+ 0A /gm;
// From here up the kernel chose the port, as it does for the keeper's own listener and for most tests'.
const FIRST_EPHEMERAL_PORT = 32768;

async function headOf(session: FileSession, path: string): Promise<string> {
  let text = "";
  try {
    for await (const chunk of session.read({ path })) {
      text += chunk.toString("latin1");
      if (text.length > MAX_TABLE_BYTES) break;
    }
  } catch (error) {
    if (errorCode(error) !== "not_found") throw error; // a machine may have no IPv6
  } finally {
    session.close();
  }
  return text;
}

/** In order. By default, only those that a program asked for by number. */
export async function listeningPorts(openSession: () => FileSession, below = FIRST_EPHEMERAL_PORT): Promise<number[]> {
  const tables = await Promise.all(["tcp", "tcp6"].map((name) => headOf(openSession(), `/proc/net/${name}`)));
  const ports = [...tables.join("\n").matchAll(LISTENER)].map(([, hex = ""]) => Number.parseInt(hex, 16));
  return [...new Set(ports)].filter((port) => port < below).sort((a, b) => a - b);
}
