// What a box is: its options, checked and with every default filled in, in the form that its record keeps.
import { posix } from "node:path";
import { HoldfastError } from "../api/errors.ts";
import type { LimitsInfo } from "../api/limits.ts";
import type { Accel, Mount, TerminalSize } from "../api/types.ts";
import type { Account } from "../image/accounts.ts";
import type { SystemImage } from "../image/system/system.ts";
import type { SubordinateIds } from "../keeper/id-map.ts";
import { invalid } from "../support/failures.ts";
import { realPath } from "../support/links.ts";
import { quoted } from "../support/text.ts";
import * as check from "./check.ts";
import { limits } from "./limits/options.ts";
import { NETWORK_OPTIONS, type ReachRequest } from "./network/options.ts";
import type { NetworkSpec, Restrictions } from "./network/spec.ts";
import { TERMS_OPTIONS } from "./terms.ts";

const MAX_MOUNTS = 256;
const MAX_HIDDEN = 256;
const MAX_INLINE_FILES = 64;
const MAX_SOCKET_PATH_BYTES = 107;
const MAX_LABELS = 256;
const MAX_LABEL_CHARACTERS = 4096;

export const SSH_AGENT_SOCKET = "/etc/holdfast/ssh-agent";

/** A stored image, as a box runs it. */
export interface ImageUse {
  /** As it was asked for. */
  name: string;
  /** Empty for one whose registry a cluster's gateway could not ask. Its variables are then learnt at each boot. */
  digest: string;
  /** Its own, unless the box was given an entrypoint. */
  entrypoint: string[];
  cmd: string[];
  env: Record<string, string>;
}

/** At least one is there. With both, the image's layers lie on the machine's own software. */
export interface Base {
  system: SystemImage | null;
  image: ImageUse | null;
}

export interface BoxSpec extends Base {
  /** Null where the driver's own scheme holds: root's range, or else the caller's one id. */
  ids: SubordinateIds | null;
  driver: "namespace" | "vm" | "kubernetes";
  /** For a virtual machine, if it was forced. */
  accel?: Accel;
  /** With both empty, the box is not a job. */
  entrypoint: string[];
  cmd: string[];
  tty: TerminalSize | null;
  /** Null: open with a terminal, or if a client attached before the start. */
  stdin: boolean | null;
  env: Record<string, string>;
  /** With `toFind`, the rest stands in until that has been looked up in the box's own /etc, at its first boot. */
  user: Account & { toFind?: string };
  cwd: string;
  /** Sources are real paths. */
  mounts: Required<Mount>[];
  /** Paths of the host: each as it was named, and where that led. */
  hide: string[];
  writableGit: boolean;
  /** Texts, by their paths in the box. */
  inlineFiles: Record<string, string>;
  /** The path of its socket on the host. */
  sshAgent: string | null;
  limits: LimitsInfo;
  labels: Record<string, string>;
  timeoutMs: number | null;
  detach: boolean;
  autoRemove: boolean;
  /** Null for a box that reaches nothing, and never has. */
  network: NetworkSpec | null;
  restrictions: Restrictions | null;
  /** A gateway runs it for an org. The rest are for such boxes alone. */
  hosted?: true;
  /** Folders of the box that are never written to a disk. */
  memoryFolders?: string[];
  /** By volume, the folder that stands in for the home in holding it. */
  volumeHomes?: Record<string, string>;
}

export function isJob(spec: BoxSpec): boolean {
  return spec.entrypoint.length + spec.cmd.length > 0;
}

export function isUnderReview({ mounts }: Pick<BoxSpec, "mounts">): boolean {
  return mounts.some(({ mode }) => mode === "review");
}

/** The host's files and folders that the box can change. */
export function writableSources(spec: BoxSpec): string[] {
  return spec.mounts.flatMap((mount) => ("source" in mount && mount.mode === "rw" ? [mount.source] : []));
}

/** Those, and the folders that its changes can be applied to. Holdfast runs no program from any. */
export function changeableSources({ mounts = [] }: { mounts?: readonly Mount[] }): string[] {
  return mounts.flatMap((mount) => ("source" in mount && mount.mode !== "ro" ? [realPath(mount.source)] : []));
}

export function isBoxName(name: string): boolean {
  return /^[a-zA-Z0-9][\w.-]{0,127}$/.test(name);
}

function nameOf(thing: string): check.Check<string> {
  return (value, option) => {
    const wanted = check.text(value, option);
    if (isBoxName(wanted)) return wanted;
    throw invalid(
      `${quoted(wanted)} cannot name a ${thing}. Use up to 128 letters, digits, "_", "." and "-", and start with a ` +
        "letter or a digit.",
    );
  };
}

export const volumeName: check.Check<string> = nameOf("volume");

function driver(value: unknown, option: string): BoxSpec["driver"] {
  const name = check.text(value, option);
  if (name === "namespace" || name === "vm" || name === "kubernetes") return name;
  throw new HoldfastError(
    "unsupported",
    `There is no ${option} ${quoted(name)}. This release has "namespace", "vm" and "kubernetes".`,
  );
}

function boxPath(value: unknown, option: string): string {
  const path = check.text(value, option);
  if (path.startsWith("/")) return posix.resolve(path);
  throw invalid(`${option} must be an absolute path in the box, and ${quoted(path)} is not. Start it with "/".`);
}

function mountTarget(value: unknown, option: string): string {
  const target = boxPath(value, option);
  if (!/^\/($|proc(\/|$)|dev(\/null)?$|dev\/pts(\/|$))/.test(target)) return target;
  throw invalid(`Nothing can be mounted on ${quoted(target)}, which the box needs. Choose another target.`);
}

function mount(value: unknown): Required<Mount> {
  const shape = {
    source: check.text,
    volume: volumeName,
    target: mountTarget,
    mode: check.oneOf("rw", "ro", "review"),
  };
  const { source = "", volume, target, mode = "rw" } = check.checkOptions(value, shape);
  if (!source === !volume || !target) {
    throw invalid("A mount needs a target in the box, and either a source on the host or a volume.");
  }
  if (!volume) return { source, target, mode };
  if (mode === "review") throw invalid("Only a folder of the host can be mounted for review, and not a volume.");
  return { volume, target, mode };
}

function mounts(value: unknown, option: string): Required<Mount>[] {
  if (!Array.isArray(value)) throw invalid(`${option} must be an array of { source, target, mode }.`);
  if (value.length > MAX_MOUNTS) {
    throw new HoldfastError("limit_exceeded", `A box takes ${MAX_MOUNTS} mounts. Mount a folder that holds them.`);
  }
  const checked = value.map(mount);
  const twice = checked.find(({ target }, index) => checked.findIndex((other) => other.target === target) < index);
  if (twice) throw invalid(`Two mounts have the target ${quoted(twice.target)}. Leave one out.`);
  return checked;
}

function inlineFiles(value: unknown, option: string): Record<string, string> {
  const entries = Object.entries(check.pairs(value, option));
  if (entries.length > MAX_INLINE_FILES) {
    throw new HoldfastError("limit_exceeded", `A box takes ${MAX_INLINE_FILES} inline files. Mount a folder instead.`);
  }
  return Object.fromEntries(entries.map(([path, text]) => [mountTarget(path, `A path in ${option}`), text]));
}

function socketPath(value: unknown, option: string): string {
  const path = posix.resolve(check.text(value, option));
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return path;
  throw invalid(
    `${option} is longer than the ${MAX_SOCKET_PATH_BYTES} bytes that a socket's path can have. Give a link to it.`,
  );
}

function labels(value: unknown, option: string): Record<string, string> {
  const checked = check.pairs(value, option);
  const entries = Object.entries(checked);
  if (entries.length > MAX_LABELS || entries.some(([key, item]) => key.length + item.length > MAX_LABEL_CHARACTERS)) {
    throw new HoldfastError(
      "limit_exceeded",
      `A box takes ${MAX_LABELS} labels of ${MAX_LABEL_CHARACTERS} characters each. Keep larger data in a file.`,
    );
  }
  return checked;
}

export const CREATE_OPTIONS = {
  name: nameOf("box"),
  image: check.text,
  pull: check.oneOf("missing", "always", "never"),
  driver,
  accel: check.oneOf("kvm", "tcg"),
  cmd: check.words,
  entrypoint: check.words,
  tty: check.terminal,
  stdin: check.flag,
  env: check.pairs,
  user: check.user,
  cwd: boxPath,
  mounts,
  hide: check.listOf(MAX_HIDDEN, check.text),
  writableGit: check.flag,
  inlineFiles,
  sshAgent: socketPath,
  limits,
  labels,
  timeoutMs: check.timeoutMs,
  detach: check.flag,
  autoRemove: check.flag,
  ...NETWORK_OPTIONS,
  ...TERMS_OPTIONS,
  ...check.TRANSFER_OPTIONS,
};

export type CreateRequest = check.Checked<typeof CREATE_OPTIONS> & {
  /** No option: a gateway says that its operator has chosen the image. */
  isOperatorsImage?: boolean;
  /** No option either. It takes the place of `allow` and `allowInternet`. */
  reach?: ReachRequest | undefined;
};

const { name, cmd, entrypoint, env, detach, autoRemove, signal } = CREATE_OPTIONS;
export const SNAPSHOT_OPTIONS = { cmd, entrypoint, env, signal };
export const FORK_OPTIONS = { name, cmd, env, labels, detach, autoRemove, signal, start: check.flag };

export type SnapshotRequest = check.Checked<typeof SNAPSHOT_OPTIONS>;
export type ForkRequest = check.Checked<typeof FORK_OPTIONS>;
