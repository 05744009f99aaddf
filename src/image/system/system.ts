// The `system` image: the machine's own programs, read-only, under a made-up /etc and an empty home.

import { existsSync, mkdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { SharedCalls } from "../../support/async.ts";
import { explained } from "../../support/failures.ts";
import { bootId, readSetting } from "../../support/machine.ts";
import { type Form, parseMemo } from "../../support/stored.ts";
import { quoted, randomId, shortHash } from "../../support/text.ts";
import type { Account } from "../accounts.ts";
import { callerAccount } from "./identity.ts";

export const HOSTNAME = "holdfast";

// Raise it whenever the same machine would give a different image.
const RECIPE_VERSION = 2;
const USUAL_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];
const LAYERS_FOLDER = "layers";

/** What a box's record keeps, so that it boots the same for whoever starts it. */
export interface SystemImage {
  caller: Account;
  path: string[];
  /** Folders from which no tool is shown, wherever `path` leads. */
  withheld?: string[];
}

export interface RootFilesystem {
  /** Relative to the home, top first. */
  layers: string[];
  /** Host paths that are mounted read-only in their own places. */
  shown: string[];
  /** The host's links on the way to those, which the layers have too. */
  links: string[];
  /** Folders within those that are covered up. */
  hidden: string[];
}

interface Prepared extends RootFilesystem {
  key: string;
  stamps: [path: string, stamp: string][];
}

export function resolveSystemImage(): SystemImage {
  const entries = (process.env.PATH ?? "").split(":").filter((entry) => entry.startsWith("/"));
  return { caller: callerAccount(), path: [...new Set([...entries, ...USUAL_PATH])] };
}

function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? `${stats.ino}:${stats.mtimeMs}` : "";
  } catch {
    return "";
  }
}

/** Makes the image's layers when the machine has changed, and otherwise only checks that it has not. */
export class SystemImages {
  readonly #home: string;
  readonly #making = new SharedCalls<Prepared>();
  #last: Prepared | undefined;

  constructor(home: string) {
    this.#home = home;
  }

  /** `idBase` is where the box's ids start on the host, or null if it has only the caller's. */
  async prepare(image: SystemImage, user: Account, idBase: number | null): Promise<RootFilesystem> {
    const key = JSON.stringify([RECIPE_VERSION, image, user, idBase]);
    const file = `${this.#home}/${LAYERS_FOLDER}/system-${shortHash(key)}.json`;
    const known = this.#last?.key === key ? this.#last : readPrepared(file, key);
    if (known && this.#isCurrent(known)) {
      this.#last = known;
      return known;
    }
    this.#last = await this.#making.run(key, () => this.#make(image, user, idBase, key, file));
    return this.#last;
  }

  #isCurrent({ layers, stamps }: Prepared): boolean {
    return (
      layers.every((layer) => existsSync(`${this.#home}/${layer}`)) &&
      stamps.every(([path, stamp]) => stampOf(path) === stamp)
    );
  }

  async #make(image: SystemImage, user: Account, idBase: number | null, key: string, file: string): Promise<Prepared> {
    const [{ ETC_WITNESSES, etcLayer }, { skeletonLayer, systemFolders }, { findTools }] = await Promise.all([
      import("./etc.ts"),
      import("./skeleton.ts"),
      import("./tools.ts"),
    ]);
    const folder = `${this.#home}/${LAYERS_FOLDER}`;
    try {
      // Taken before the reading, so that a change in the middle of it shows next time.
      const early = new Map([...ETC_WITNESSES, ...image.path].map((path) => [path, stampOf(path)]));
      const system = systemFolders();
      const tools = findTools(image.path, system, image.caller.home, image.withheld);
      const stamps = [...new Map([...tools.witnesses.map((path) => [path, stampOf(path)] as const), ...early])];
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      const layers: string[] = [];
      for (const layer of [skeletonLayer(image.caller, user, tools), etcLayer()]) {
        layers.push(`${LAYERS_FOLDER}/${await layer.store(folder, idBase)}`);
      }
      const prepared = {
        key,
        stamps,
        layers,
        hidden: tools.hidden,
        links: tools.links.map(([link]) => link),
        shown: [...system, ...tools.mounts.map(({ path }) => path)],
      };
      const temporary = `${folder}/.new-${randomId()}`;
      writeFileSync(temporary, JSON.stringify({ version: RECIPE_VERSION, bootId: bootId(), ...prepared }));
      renameSync(temporary, file);
      return prepared;
    } catch (error) {
      throw explained(`make the system image in ${quoted(folder)}`, error);
    }
  }
}

// Nothing here is synced to disk, so a note from before a reboot is not believed.
function readPrepared(file: string, key: string): Prepared | undefined {
  const form: Form = { layers: ["string"], shown: ["string"], links: ["string"], stamps: [["string"]] };
  const note = parseMemo<Prepared & { bootId: string }>(readSetting(file), RECIPE_VERSION, form);
  return note?.key === key && note.bootId === bootId() ? note : undefined;
}
