// A value that lives outside React, and the components that follow it.
import { useSyncExternalStore } from "react";

export class Store<Value> {
  #value: Value;
  readonly #listeners = new Set<() => void>();

  constructor(value: Value) {
    this.#value = value;
  }

  readonly get = (): Value => this.#value;

  set(value: Value): void {
    if (Object.is(value, this.#value)) return;
    this.#value = value;
    for (const listener of [...this.#listeners]) listener();
  }

  update(change: (value: Value) => Value): void {
    this.set(change(this.#value));
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };
}

export function useStore<Value>(store: Store<Value>): Value {
  return useSyncExternalStore(store.subscribe, store.get);
}

/** One that this browser keeps. What was kept is used only if it is the same kind of thing as `initial`. */
export function keptStore<Value>(name: string, initial: Value, storage = localStorage): Store<Value> {
  const key = `holdfast.${name}`;
  const store = new Store(initial);
  try {
    const kept = JSON.parse(storage.getItem(key) ?? "");
    if (kept.constructor === Object(initial).constructor) store.set(kept);
  } catch {
    // Nothing was kept.
  }
  store.subscribe(() => storage.setItem(key, JSON.stringify(store.get())));
  return store;
}
