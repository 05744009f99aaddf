// Whose key and known_hosts ssh goes by: those of the gateway's user, or an org's own.
import { existsSync, promises as fs } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { HoldfastError } from "../../api/errors.ts";
import { systemLookup } from "../../egress/upstream/system-lookup.ts";
import { type Fence, whyHostFenced } from "../../policy/fence.ts";
import { errorCode } from "../../support/failures.ts";
import { syncPath } from "../../support/files.ts";
import { quoted, randomId } from "../../support/text.ts";
import type { Launch } from "../access.ts";
import type { Destination } from "./destination.ts";
import { outputOf } from "./programs.ts";

const SSH_PORT = 22;
const KEY = "key/id_ed25519";
const KNOWN_HOSTS = "known_hosts";

export interface Identity {
  /** How to start ssh, less its destination. It throws if that is closed to this identity. */
  ssh(destination: Destination): Promise<Launch>;
  /** These end a message. */
  advice: { denied: string; changedKey: string };
}

export function options(settings: Record<string, string | number>): string[] {
  return Object.entries(settings).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
}

/** All that the user's config says holds: aliases, agents, jump hosts, known_hosts. */
export function gatewayIdentity(config: string | null): Identity {
  const env = { ...process.env, SSH_ASKPASS_REQUIRE: "never" };
  const cwd = existsSync(homedir()) ? homedir() : "/";
  return {
    ssh: async () => ({ program: "ssh", args: config ? ["-F", config] : [], cwd, env }),
    advice: {
      denied:
        "No password can be asked for: load a key into the agent of the gateway's user, or name one in the config. " +
        "To use the org's key instead, remove the host and add it with --identity org",
      changedKey: "If you know why, take the old one out of known_hosts with `ssh-keygen -R`",
    },
  };
}

/** Nothing of the gateway's user: no config, key, agent or variable. Its files are in `folder`. */
export class OrgIdentity implements Identity {
  readonly advice = {
    denied: "Add the org's key, which `holdfast host key` prints, to that user's ~/.ssh/authorized_keys",
    changedKey: "If you know why, an admin can run `holdfast host forget-key`",
  };
  readonly #folder: string;
  readonly #fence: () => Promise<Fence>;

  constructor(folder: string, fence: () => Promise<Fence>) {
    this.#folder = folder;
    this.#fence = fence;
  }

  async ssh(destination: Destination): Promise<Launch> {
    const [address] = await Promise.all([this.vet(destination), this.#makeKey()]);
    const settings = {
      // ssh dials the address that was checked, and does not look the name up again.
      HostName: address,
      HostKeyAlias: aliasOf(destination),
      IdentityFile: KEY,
      IdentitiesOnly: "yes",
      IdentityAgent: "none",
      PreferredAuthentications: "publickey",
      UserKnownHostsFile: KNOWN_HOSTS,
      GlobalKnownHostsFile: "/dev/null",
      StrictHostKeyChecking: "yes",
      CheckHostIP: "no",
      UpdateHostKeys: "no",
    };
    return this.#launch("ssh", ["-F", "/dev/null", ...options(settings)]);
  }

  /** Resolves to the address to dial. */
  async vet({ host, port }: Destination): Promise<string> {
    const addresses = isIP(host) ? [host] : await systemLookup(host).catch(() => []);
    const address = addresses.find((each) => isIP(each) === 4) ?? addresses[0];
    if (!address) throw new HoldfastError("unavailable", `${quoted(host)} has no address. Check its spelling.`);
    const why = whyHostFenced(await this.#fence(), host, addresses, port ?? SSH_PORT);
    if (why === null) return address;
    throw new HoldfastError("permission_denied", `${quoted(host)} is closed to this org: ${why}.`);
  }

  async publicKey(): Promise<string> {
    await this.#makeKey();
    return (await fs.readFile(`${this.#folder}/${KEY}.pub`, "utf8")).trim();
  }

  async forget(destination: Destination): Promise<void> {
    await this.#makeKey();
    await outputOf(this.#launch("ssh-keygen", ["-R", aliasOf(destination), "-f", KNOWN_HOSTS]));
  }

  /** Its paths are relative, since ssh would read a space or a "%" in the folder's as syntax. */
  #launch(program: string, args: string[]): Launch {
    return { program, args, cwd: this.#folder, env: { PATH: process.env.PATH } };
  }

  /** The pair appears at once, and of several that are made together one wins. */
  async #makeKey(): Promise<void> {
    if (existsSync(`${this.#folder}/${KEY}`)) return;
    const name = `.new-${randomId()}`;
    const draft = `${this.#folder}/${name}`;
    await fs.mkdir(draft, { recursive: true, mode: 0o700 });
    try {
      await outputOf(
        this.#launch("ssh-keygen", ["-t", "ed25519", "-N", "", "-C", "holdfast", "-f", `${name}/id_ed25519`]),
      );
      for (const file of ["id_ed25519", "id_ed25519.pub"]) await syncPath(`${draft}/${file}`);
      await fs.rename(draft, `${this.#folder}/key`);
    } catch (error) {
      if (errorCode(error) !== "ENOTEMPTY") throw error;
    } finally {
      await fs.rm(draft, { recursive: true, force: true });
    }
  }
}

/** As ssh itself names a host in known_hosts. */
function aliasOf({ host, port }: Destination): string {
  return port === null || port === SSH_PORT ? host.toLowerCase() : `[${host.toLowerCase()}]:${port}`;
}
