// What a user gives as a host's address. Its parts reach ssh's argv and, through a ProxyCommand, a shell.
import { isIPv6 } from "node:net";
import { invalid } from "../../support/failures.ts";

const NAME = /^\w[\w.+-]{0,252}$/;
const USER = /^\w[\w.@+-]{0,127}$/;
const MAX_PORT = 65_535;

export interface Destination {
  user: string | null;
  /** A name, an address, or an alias from the SSH config. */
  host: string;
  port: number | null;
}

/** [ssh://][USER@]HOST[:PORT]. An error does not repeat it, as it may have a password in it. */
export function parseDestination(text: string): Destination {
  const [, user = null, place = ""] = /^(?:ssh:\/\/)?(?:(.*)@)?(.*?)\/?$/s.exec(text.trim()) ?? [];
  const [, host = place, digits] = /^\[(.*)\](?::(\d+))?$/.exec(place) ?? /^([^:]*):(\d+)$/.exec(place) ?? [];
  const port = digits === undefined ? null : Number(digits);
  const isHost = NAME.test(host) || (isIPv6(host) && !host.includes("%"));
  if (isHost && (user === null || USER.test(user)) && (port === null || (port >= 1 && port <= MAX_PORT)))
    return { user, host, port };
  throw invalid(
    'A destination is [USER@]HOST[:PORT], such as "ada@build.example.com", or a name from the SSH config. ' +
      "It takes no options, spaces or password: put options in the SSH config.",
  );
}
