import { useState } from "react";
import type { HoldfastError } from "../../src/api/errors.ts";
import { asFailure } from "./client.ts";

export interface Action<Args extends unknown[]> {
  /** Never rejects. Resolves to whether it succeeded. */
  run(...args: Args): Promise<boolean>;
  isPending: boolean;
  /** Of the last run. */
  error: HoldfastError | undefined;
}

/** The state of something that a person sets off, such as a `mutate`. */
export function useAction<Args extends unknown[]>(work: (...args: Args) => Promise<unknown>): Action<Args> {
  const [state, setState] = useState<Omit<Action<Args>, "run">>({ isPending: false, error: undefined });
  async function run(...args: Args): Promise<boolean> {
    setState({ isPending: true, error: undefined });
    const error = await work(...args).then(() => undefined, asFailure);
    setState({ isPending: false, error });
    return !error;
  }
  return { ...state, run };
}
