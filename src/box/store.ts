// The seam between the lifecycle and wherever records are kept.

import type { NetworkEvent } from "../api/network.ts";
import type { BoxInfo } from "../api/types.ts";
import { type Form, maybe } from "../support/stored.ts";
import type { BoxSpec } from "./spec.ts";

export interface Owner {
  bootId: string;
  pidNamespace: string;
  pid: number;
}

/** What was last asked of a box. It is recorded before it is acted on, so anyone may finish it. */
export interface Intent {
  wanted: "created" | "up" | "stopped" | "removed";
  /** The boot that `wanted` is about; 0 before the first. */
  generation: number;
  /** Whether that boot outlives whoever starts it. */
  detach: boolean;
  /** For "stopped". */
  graceMs?: number;
  /** Why that boot failed. */
  bootFailure?: string;
  /** For an autoRemove box that ends with the process that asked for this. */
  owner?: Owner;
}

export interface BoxRecord {
  id: string;
  /** Names are unique within a scope. */
  scope: string;
  name: string;
  /** In ISO 8601. */
  createdAt: string;
  spec: BoxSpec;
  intent: Intent;
}

const WORDS: Form = ["string"];

/** As much of a record as is relied on without another look. */
export const RECORD_FORM = {
  createdAt: "string",
  intent: { wanted: /^(created|up|stopped|removed)$/, generation: "number" },
  spec: {
    system: maybe({ caller: {}, path: WORDS }),
    image: maybe({ name: "string", digest: "string", entrypoint: WORDS, cmd: WORDS, env: {} }),
    driver: "string",
    entrypoint: WORDS,
    cmd: WORDS,
    env: {},
    user: { name: "string", uid: "number", gid: "number", home: "string" },
    cwd: "string",
    mounts: [{ target: "string", mode: "string" }],
    hide: WORDS,
    inlineFiles: {},
    limits: {},
    labels: {},
    autoRemove: "boolean",
    network: maybe({ revision: "number", allow: WORDS, providers: {}, secrets: [{}], ports: [{}], warnings: WORDS }),
    restrictions: maybe({}),
  },
} satisfies Form;

export interface Stored {
  record: BoxRecord;
  /** Changes with every write. */
  revision: string;
}

export interface Page {
  items: Stored[];
  /** One for each record that could not be read, which must not hide all the others. */
  failures: unknown[];
  /** What to pass as `after` for more, or null at the end. */
  next: string | null;
}

/** What is still told of a box that was removed as it ended. */
export interface Farewell {
  info: BoxInfo;
  events: NetworkEvent[];
}

export interface BoxStore {
  /** Where one client's calls may come to several processes, of which any may be the one to sweep its box. */
  readonly farewells?:
    | { keep(farewell: Farewell): Promise<void>; find(id: string): Promise<Farewell | undefined> }
    | undefined;
  /** Null if the name is taken. */
  create(record: BoxRecord): Promise<Stored | null>;
  get(scope: string, name: string): Promise<Stored | null>;
  /** In order of name. */
  page(scope: string, after: string | null): Promise<Page>;
  /** Replaces the record only if it is still at that revision. Null if it is not. */
  swap(stored: Stored, record: BoxRecord): Promise<Stored | null>;
  /** Does nothing unless the record is still at that revision. */
  delete(stored: Stored): Promise<void>;
  /** Deletes a record that is damaged, once `destroy` has dealt with its box. False if it is not damaged, or not there. */
  deleteDamaged?(scope: string, name: string, destroy: (id: string) => Promise<void>): Promise<boolean>;
}
