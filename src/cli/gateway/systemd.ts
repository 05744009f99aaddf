// Lets `systemctl start` wait until a gateway takes calls.
import { execFile } from "node:child_process";
import { logFailure } from "../../support/log.ts";

/** Does nothing unless systemd is waiting. Its socket takes datagrams, which Node cannot send. */
export function tellSystemdReady(): void {
  if (!process.env.NOTIFY_SOCKET) return;
  execFile("systemd-notify", ["--ready"], (error) => error && logFailure("notify_failed", error.message.trim()));
}
