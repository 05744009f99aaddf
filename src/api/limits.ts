/** A number of bytes, or a text with a unit, such as "512m" or "1.5GiB". Units are powers of 1,024. */
export type Size = number | string;

/** A limit that this machine cannot enforce is refused. */
export interface Limits {
  /** For all of the box's processes together, with no swap. */
  memory?: Size;
  /** Processors' worth of time, such as 0.5. */
  cpus?: number;
  /** Processes and threads. */
  pids?: number;
  /** For all that the box writes, other than to volumes and writable mounts. */
  disk?: Size;
}

/** Sizes are in bytes. Null means no limit. */
export type LimitsInfo = Record<keyof Limits, number | null>;

export interface BoxStats {
  memoryBytes: number;
  /** Processor time since the box started. */
  cpuMs: number;
  /** Processes and threads. */
  pids: number;
}
