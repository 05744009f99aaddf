// A sandbox's network events, from a stream of lines that an outage may cut.
import type { Readable } from "node:stream";
import type { NetworkEvent } from "../api/network.ts";
import { errorCode } from "../support/failures.ts";
import { parseJson } from "../support/json.ts";

async function* eventsIn(stream: Readable): AsyncGenerator<NetworkEvent> {
  let partial = "";
  for await (const text of stream.setEncoding("utf8")) {
    const lines = `${partial}${text}`.split("\n");
    partial = lines.pop() ?? "";
    yield* lines.flatMap((line) => (parseJson(line) as NetworkEvent | undefined) ?? []);
  }
}

/** Each opening starts from the first event that is kept, so what has been given already is passed over. */
export async function* followEvents(open: () => Promise<Readable>, signal: AbortSignal): AsyncGenerator<NetworkEvent> {
  let given = { time: "", count: 0 };
  while (!signal.aborted) {
    let repeats = given;
    try {
      for await (const event of eventsIn(await open())) {
        if (event.time < repeats.time) continue;
        if (event.time === repeats.time && repeats.count > 0) {
          repeats = { ...repeats, count: repeats.count - 1 };
          continue;
        }
        repeats = { time: "", count: 0 };
        given = { time: event.time, count: event.time === given.time ? given.count + 1 : 1 };
        yield event;
      }
      return;
    } catch (error) {
      if (!signal.aborted && errorCode(error) !== "ECONNRESET") throw error;
    }
  }
}
