// An undoing that has met an outage of the database. Nobody else would finish it while this gateway lives.
import { unguarded } from "../store/postgres.ts";
import { sleep } from "../support/async.ts";
import { errorCode } from "../support/failures.ts";
import { logFailure } from "../support/log.ts";
import type { Gateway } from "./gateway.ts";

const RETRY_MS = 1000;

/** In the background, until `undo` ends in anything but an outage. */
export function undoLater({ closing }: Gateway, undo: () => Promise<unknown>): void {
  void unguarded(async () => {
    while (!closing.aborted) {
      try {
        return void (await undo());
      } catch (error) {
        if (errorCode(error) !== "unavailable") return logFailure("undo_failed", error);
        await sleep(RETRY_MS);
      }
    }
  });
}
