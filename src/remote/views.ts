// Between a box as the library describes it and as a gateway's API does.
import type { NetworkInfo } from "../api/network.ts";
import type { BoxView } from "../api/operations/all.ts";
import type { BoxInfo } from "../api/types.ts";
import { camelKeys, snakeKeys } from "../support/casing.ts";

/** Nothing of the host shows in it. */
export function viewOf(info: BoxInfo, more: Pick<BoxView, "is_job" | "terms" | "idled">): BoxView {
  const { hide: _hide, writableGit: _git, sshAgent: _agent, sandbox: _terms, mounts, network, ...rest } = info;
  return {
    ...snakeKeys(rest),
    ...more,
    mounts: mounts.filter((mount) => "volume" in mount),
    network: network && {
      revision: network.revision,
      policy: network.policy && { ...network.policy },
      allow: network.allow,
      allow_internet: network.allowInternet,
      providers: network.providers,
      secrets: network.secrets.map(({ name, hosts }) => ({ name, hosts: [...hosts] })),
      inference: network.inference && { ...network.inference },
    },
  };
}

export function infoOf({ is_job: _isJob, idled: _idled, terms, network, ...rest }: BoxView): BoxInfo {
  return {
    ...camelKeys(rest),
    hide: [],
    writableGit: false,
    sshAgent: null,
    network: network && ({ ...camelKeys(network), ports: [], hostPorts: [] } as NetworkInfo),
    ...(terms && { sandbox: camelKeys(terms) }),
  };
}
