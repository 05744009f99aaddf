// What a box's root is made of.
import { type RootFilesystem, SystemImages } from "../../../image/system/system.ts";
import { type IdMap, SHIFTED_BASE } from "../../../keeper/id-map.ts";
import type { BoxSpec } from "../../spec.ts";

export class Roots {
  readonly #home: string;
  readonly #system: SystemImages;

  constructor(home: string) {
    this.#home = home;
    this.#system = new SystemImages(home);
  }

  prepare(spec: BoxSpec, ids: IdMap): Promise<RootFilesystem> {
    if (!spec.system) throw new Error();
    return this.#system.prepare(spec.system, spec.user, ids.scheme === "shifted" ? SHIFTED_BASE : null);
  }

  /** For a home that takes no overlay. False if the box has files in one already, which a copy would hide. */
  async makePlain(folder: string, root: RootFilesystem, ids: IdMap): Promise<boolean> {
    const { makePlainRoot } = await import("./plain-root.ts");
    const layers = root.layers.map((layer) => `${this.#home}/${layer}`);
    return makePlainRoot(folder, layers, ids.scheme === "shifted");
  }
}
