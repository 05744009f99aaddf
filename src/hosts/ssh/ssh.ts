// A host that is reached by the system's ssh, and what is made of that program's refusals.
import { createHash } from "node:crypto";
import { promises as fs } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, resolve } from "node:path";
import { ignore } from "../../support/async.ts";
import { explained, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { type Access, type Launch, type OfferedKey, Rebuff } from "../access.ts";
import type { Destination } from "./destination.ts";
import { type Identity, options } from "./identities.ts";
import { outputOf } from "./programs.ts";

/** These come before the user's config, and so win. */
const SETTINGS = {
  BatchMode: "yes",
  ConnectTimeout: 10,
  // A shared connection that had died in silence would hang every try to reconnect.
  ControlMaster: "no",
  ControlPath: "none",
  ClearAllForwardings: "yes",
  PermitLocalCommand: "no",
  RemoteCommand: "none",
  // The level at which it tells why it failed, and shows no banner.
  LogLevel: "ERROR",
  // The link has a quicker heartbeat of its own. This is for an ssh whose gateway has been killed.
  ServerAliveInterval: 10,
  ServerAliveCountMax: 3,
};
// Every login shell reads this alike, fish and tcsh too. The rest is said to sh, on its stdin.
const REMOTE_COMMAND = "exec /bin/sh";
const CHANGED_KEY = /REMOTE HOST IDENTIFICATION HAS CHANGED|REVOKED HOST KEY/;

export class SshAccess implements Access {
  readonly #destination: Destination;
  readonly #identity: Identity;

  constructor(destination: Destination, identity: Identity) {
    this.#destination = destination;
    this.#identity = identity;
  }

  launch(purpose: "terminals" | "bulk"): Promise<Launch> {
    return this.#ssh(purpose === "bulk" ? ["-a"] : []);
  }

  /** With `StrictHostKeyChecking no`, ssh itself only warns. */
  forbids(said: string): boolean {
    return CHANGED_KEY.test(said);
  }

  async explain(said: string): Promise<Rebuff | null> {
    const { advice } = this.#identity;
    if (CHANGED_KEY.test(said)) {
      const what = "Its key is not the one in known_hosts, so someone may be listening in, and it is refused.";
      return new Rebuff("refused", `${what} ${advice.changedKey}.`);
    }
    if (/Permission denied \(|Too many authentication failures/.test(said))
      return new Rebuff("disconnected", `It refused the login. ${advice.denied}.`);
    if (!said.includes("Host key verification failed")) return null;
    const offered = await this.#offeredKey();
    if (offered) return new Rebuff("untrusted", "Its key is new. Check the fingerprint, and trust it.", offered);
    return new Rebuff("disconnected", "A jump host's key is not known. Log in to that once with ssh, and accept it.");
  }

  async #ssh(first: string[]): Promise<Launch> {
    const { user, host, port } = this.#destination;
    const base = await this.#identity.ssh(this.#destination);
    const where = [...(user ? ["-l", user] : []), ...(port ? ["-p", String(port)] : []), "--", host];
    return { ...base, args: [...first, "-T", "-x", ...options(SETTINGS), ...base.args, ...where, REMOTE_COMMAND] };
  }

  /** ssh itself fetches it, so that jump hosts and aliases work. It writes the line to a file of ours, and logs nobody in. */
  async #offeredKey(): Promise<OfferedKey | null> {
    const folder = await fs.mkdtemp(`${tmpdir()}/holdfast-`);
    try {
      const settings = {
        UserKnownHostsFile: `"${folder}/offered"`,
        StrictHostKeyChecking: "accept-new",
        PreferredAuthentications: "none",
      };
      await outputOf(await this.#ssh(["-a", "-N", ...options(settings)]));
      const [line = ""] = ((await fs.readFile(`${folder}/offered`, "utf8").catch(ignore)) ?? "").split("\n");
      const [, type, key] = line.split(" ");
      if (!type || !key) return null;
      const hash = createHash("sha256").update(Buffer.from(key, "base64")).digest("base64");
      return { type, fingerprint: `SHA256:${hash.replace(/=+$/, "")}`, trust: () => this.#remember(line) };
    } finally {
      await fs.rm(folder, { recursive: true, force: true });
    }
  }

  /** In the file where ssh itself would. */
  async #remember(line: string): Promise<void> {
    const launch = await this.#ssh(["-G"]);
    // Its list is not quoted, so a space only ends a path where another begins.
    const [, first] = /^userknownhostsfile (.+?)(?: [/~]|$)/m.exec(await outputOf(launch)) ?? [];
    if (!first || first === "none" || first === "/dev/null")
      throw invalid("The SSH config has no known_hosts file for this host. Give it a UserKnownHostsFile.");
    const path = resolve(launch.cwd, first.replace(/^~\//, ""));
    try {
      await fs.mkdir(dirname(path), { recursive: true, mode: 0o700 });
      const before = (await fs.readFile(path, "latin1").catch(ignore)) ?? "";
      await fs.appendFile(path, `${before === "" || before.endsWith("\n") ? "" : "\n"}${line}\n`, { mode: 0o600 });
    } catch (error) {
      throw explained(`write ${quoted(path)}`, error);
    }
  }
}
