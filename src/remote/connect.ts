import type { ConnectOptions } from "../api/gateway.ts";
import * as check from "../box/check.ts";
import { emitWarning, Runtime } from "../box/runtime.ts";
import { RemoteBackend } from "./backend.ts";
import { openClient } from "./credentials.ts";

const CONNECT_OPTIONS = {
  url: check.text,
  token: check.text,
  org: check.text,
  signal: check.signal,
  onWarning: check.callback<string>,
};

/** An org's sandboxes on a gateway, with the interface of local boxes. Calls and streams ride out a minute's outage. */
export async function connect(options: ConnectOptions = {}): Promise<Runtime> {
  const { onWarning = emitWarning, ...given } = check.checkOptions(options, CONNECT_OPTIONS);
  return Runtime.over(new RemoteBackend(await openClient(given), onWarning));
}
