import { currentCaller } from "../access/tokens.ts";
import { mintLink } from "../browser/links.ts";
import type { Handlers, Under } from "../call.ts";

export const SESSIONS: Handlers<Under<"sessions">> = {
  "sessions.createLink"(call) {
    call.target = call.caller.name;
    return call.change(async (queries) =>
      mintLink(queries, call.gateway.url, await currentCaller(queries, call.caller.tokenId)),
    );
  },
};
