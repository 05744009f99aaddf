import type { Readable, Writable } from "node:stream";
import type { BoxRoute, SandboxOptions, SandboxTerms } from "./gateway.ts";
import type { TransferOptions } from "./images.ts";
import type { Limits, LimitsInfo } from "./limits.ts";
import type { NetworkInfo, NetworkOptions } from "./network.ts";

export interface Abortable {
  /** Ends the waiting, and nothing else: no process is killed for it. */
  signal?: AbortSignal;
}

export interface TerminalSize {
  cols: number;
  rows: number;
}

export interface HostMount {
  /** A file or folder on the host. A relative path starts at the current folder. */
  source: string;
  /** An absolute path in the box. */
  target: string;
  /** Default: "rw". With "review" the box changes its own copy of a folder, until `apply`. */
  mode?: "rw" | "ro" | "review";
}

export interface VolumeMount {
  /** A volume's name. One that does not exist is made. */
  volume: string;
  target: string;
  mode?: "rw" | "ro";
}

/** How a virtual machine runs: on the processor, or emulated. */
export type Accel = "kvm" | "tcg";

export type Mount = HostMount | VolumeMount;

/** `signal` and `onProgress` are for the pull, if there is one. */
export interface CreateOptions extends NetworkOptions, TransferOptions, SandboxOptions {
  /** Letters, digits, `_`, `.` and `-`; at most 128. Default: `box-` and the id. */
  name?: string;
  /** As Docker names it, or `oci:DIR`, `oci-archive:FILE`, `docker-archive:FILE` or `rootfs:DIR`. Default: "system". */
  image?: string;
  /** When to ask the registry. Default: "missing". */
  pull?: "missing" | "always" | "never";
  /** "namespace", the default, or "vm", which gives the box a kernel of its own. A cluster's gateway has only "kubernetes". */
  driver?: string;
  /** For "vm". Default: HOLDFAST_ACCEL, or else KVM where it can be had. */
  accel?: Accel;
  /** The main command. The box stops when it exits. Default: the image's, or else none. */
  cmd?: readonly string[];
  /** Words that go before `cmd`. Giving them, even as [], drops the image's own entrypoint and command. */
  entrypoint?: readonly string[];
  /** Gives the main command a terminal (80 by 24 unless told). With no `cmd`, the main command is a shell. */
  tty?: boolean | TerminalSize;
  /** Whether the main command's stdin is open. Default: with a terminal, an attach before the start, or no `cmd`. */
  stdin?: boolean;
  env?: Readonly<Record<string, string>>;
  /** `NAME`, `UID`, or either with `:GROUP`. Default: the image's, which for `system` is the caller. */
  user?: string | number;
  /** Made if missing. Default: the image's, which for `system` is the user's home. */
  cwd?: string;
  mounts?: readonly Mount[];
  /** Files and folders in those mounts, by their paths on the host or in the box. Each shows as empty and read-only. */
  hide?: readonly string[];
  /** Lets the box change git's hooks, config and pointers in writable mounts, and so run programs on the host. */
  writableGit?: boolean;
  /** Small read-only files, as texts by their paths in the box. They are stored in its record. */
  inlineFiles?: Readonly<Record<string, string>>;
  /** The socket of an SSH agent, such as `process.env.SSH_AUTH_SOCK`. The box can use all of its keys. */
  sshAgent?: string;
  limits?: Limits;
  labels?: Readonly<Record<string, string>>;
  /** Kills the box this long after each start. */
  timeoutMs?: number;
  /** Lets the box outlive the runtime that starts it. */
  detach?: boolean;
  /** Removes the box, and its files, when it ends. */
  autoRemove?: boolean;
}

export interface SnapshotOptions extends Abortable {
  /** These go into the image's configuration. The box's own do not, as they may hold tokens. */
  cmd?: readonly string[];
  entrypoint?: readonly string[];
  env?: Readonly<Record<string, string>>;
}

/** What is left out is as in the box that is forked. `env` and `labels` are added to its own. */
export type ForkOptions = Abortable &
  Pick<CreateOptions, "name" | "cmd" | "env" | "labels" | "detach" | "autoRemove"> & {
    /** False leaves it created, to be attached to or written to first. */
    start?: boolean;
  };

export interface ExecOptions extends Abortable {
  /** A relative path starts at the box's `cwd`. */
  cwd?: string;
  /** Added to the box's own. */
  env?: Readonly<Record<string, string>>;
  user?: string | number;
  tty?: boolean | TerminalSize;
  /** Opens `stdin`. Default: only with a terminal. */
  stdin?: boolean;
  /** Kills the command's whole process group after this long. */
  timeoutMs?: number;
}

export interface CollectOptions extends Abortable {
  /** Written to stdin, which is then closed. */
  input?: string | Uint8Array;
  /** Throws "command_failed" unless the command exits with 0. */
  check?: boolean;
  /** For each stream. Past it, the first and last halves are kept. Default: 10 MiB. */
  maxOutputBytes?: number;
}

export type RunOptions = Omit<ExecOptions, "stdin"> & CollectOptions;

export interface StopOptions extends Abortable {
  /** How long between TERM and KILL. Default: 10 s. */
  graceMs?: number;
}

export type BoxStatus = "created" | "running" | "paused" | "stopped" | "unknown";
export type StopReason = "exited" | "stopped" | "killed" | "oom" | "lost" | "boot_failed";

export interface BoxInfo {
  id: string;
  name: string;
  status: BoxStatus;
  /** Why it stopped; null unless it has. */
  reason: StopReason | null;
  /** The main command's. Null until it has ended, and if that was lost. */
  exitCode: number | null;
  signal: string | null;
  timedOut: boolean;
  /** What is wrong, when the status is "unknown", the reason is "boot_failed", or no supervisor has its route. */
  problem: string | null;
  /** The keeper's process id on the host, while there is one. */
  pid: number | null;
  /** How many times it has booted. */
  generation: number;
  image: string;
  /** Of the manifest that the name stood for when the box was created. Null for `system`. */
  imageDigest: string | null;
  driver: string;
  /** The main command, entrypoint included. */
  cmd: string[];
  tty: boolean;
  user: string;
  cwd: string;
  mounts: Required<Mount>[];
  /** Paths of the host. */
  hide: string[];
  writableGit: boolean;
  sshAgent: string | null;
  limits: LimitsInfo;
  labels: Record<string, string>;
  /** Null if it has never been given a policy, a secret or a port. */
  network: NetworkInfo | null;
  detach: boolean;
  autoRemove: boolean;
  /** Times are in ISO 8601. */
  createdAt: string;
  startedAt: string | null;
  finishedAt: string | null;
  /** Only for a gateway's sandbox. */
  sandbox?: SandboxTerms;
  /** Only while it runs behind a gateway that has a pool. */
  route?: BoxRoute;
}

export interface ExitStatus {
  /** 128 + n if signal n ended the process. */
  exitCode: number;
  /** Such as "SIGTERM". */
  signal: string | null;
  timedOut: boolean;
}

export type StreamName = "stdout" | "stderr";

export interface Gap {
  stream: StreamName;
  /** How many were missed. */
  bytes: number;
  /** For a terminal: escape sequences that set the modes which the output after the gap assumes. */
  modes: string;
}

/** A process's output as streams of bytes. With a terminal, all of it is on `stdout`. */
export interface Output {
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** The bytes missed so far. */
  readonly dropped: Readonly<Record<StreamName, number>>;
  on(event: "gap", listener: (gap: Gap) => void): this;
  once(event: "gap", listener: (gap: Gap) => void): this;
  off(event: "gap", listener: (gap: Gap) => void): this;
  /** Stops watching and ends the streams. The process runs on. */
  detach(): void;
}

export interface Process extends Output {
  /** For `box.attach(id)`, from any client. The main command's is "main". */
  readonly id: string;
  readonly tty: boolean;
  readonly stdin: Writable;
  /** Resolves when the process has exited and its output has arrived. */
  wait(options?: Abortable): Promise<ExitStatus>;
  /** Signals its whole process group. Default: "SIGTERM". */
  kill(signal?: string | number): Promise<void>;
  resize(cols: number, rows: number): Promise<void>;
  /** Closes the far end of one pipe, so that the process gets SIGPIPE at its next write. */
  closeOutput(stream: StreamName): Promise<void>;
}

export interface ProcessInfo {
  id: string;
  /** As seen inside the box. */
  pid: number;
  /** Cut off after 2 KiB. */
  cmd: string[];
  tty: boolean;
}

export interface FileInfo {
  name: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  /** The permission bits, such as 0o644. */
  mode: number;
  uid: number;
  gid: number;
  mtimeMs: number;
  /** Where a symlink points. */
  target: string | null;
}

export interface WriteOptions extends Abortable {
  mode?: number;
  append?: boolean;
}

/** A box's files, as its user sees them. A relative path starts at the box's `cwd`. */
export interface Files {
  /** At most 1 GiB; stream anything larger. */
  read(path: string, options?: Abortable): Promise<Buffer>;
  /** Makes missing parent folders. */
  write(
    path: string,
    data: string | Uint8Array | AsyncIterable<string | Uint8Array>,
    options?: WriteOptions,
  ): Promise<void>;
  createReadStream(path: string, options?: Abortable): Readable;
  createWriteStream(path: string, options?: WriteOptions): Writable;
  /** Sorted by name. */
  list(path: string, options?: Abortable): Promise<FileInfo[]>;
  /** Describes a symlink itself, unless told to follow it. */
  stat(path: string, options?: Abortable & { follow?: boolean }): Promise<FileInfo>;
  /** Makes missing parents and accepts an existing folder, unless `recursive` is false. */
  mkdir(path: string, options?: Abortable & { recursive?: boolean }): Promise<void>;
  /** A folder that is not empty needs `recursive`, which never enters a mount. */
  remove(path: string, options?: Abortable & { recursive?: boolean }): Promise<void>;
  rename(from: string, to: string, options?: Abortable): Promise<void>;
  /** Copies a file, symlink or folder in, as `holdfast cp` does. */
  upload(hostPath: string, boxPath: string, options?: Abortable): Promise<CopyResult>;
  /** Copies a file, symlink or folder out, as `holdfast cp` does. */
  download(boxPath: string, hostPath: string, options?: Abortable): Promise<CopyResult>;
}

export interface CopyResult {
  /** The paths of sockets, FIFOs and devices, which are not copied. */
  skipped: string[];
}
