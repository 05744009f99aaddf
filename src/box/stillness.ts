// Keeps a box's files from changing while they are read.

export interface Standstill {
  /** Whether one of its processes has a file mapped for writing, and so can change that without changing its times. */
  mapsFiles: boolean;
}

/** Runs `work` while one box is frozen, or, if it is not up, while it cannot start. */
export type Stillness = <T>(work: (standstill: Standstill) => Promise<T>) => Promise<T>;
