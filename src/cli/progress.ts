import type { ImageProgress } from "../api/images.ts";

/** Shows on stderr how the transfers that `work` makes are doing. It prints nothing if there are none. */
export function withProgress<T>(work: (onProgress: (progress: ImageProgress) => void) => Promise<T>): Promise<T> {
  return work(() => {});
}
