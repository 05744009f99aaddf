// What an org's volumes take of its quota of disk. They are files, and no part of a transaction.
import type { Call } from "../call.ts";

/** Without a quota for it to count against, it is not worth a look. */
export async function volumeBytes({ org, tenant }: Call): Promise<number> {
  return org.settings.quotas.disk === undefined ? 0 : tenant.volumeBytes();
}

/** Under a quota, whatever claims disk does so in turn, so the sum that `claim` is given cannot grow meanwhile. */
export function withVolumeBytes<T>({ org, gateway, tenant }: Call, claim: (bytes: number) => Promise<T>): Promise<T> {
  if (org.settings.quotas.disk === undefined) return claim(0);
  return gateway.turns.take(`disk ${org.id}`, async () => claim(await tenant.volumeBytes()));
}
