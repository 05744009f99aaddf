import type { TransferOptions } from "../../api/images.ts";
import { abortable, ignore } from "../../support/async.ts";

interface Transfer<T> {
  result: Promise<T>;
  callers: Set<TransferOptions>;
  controller: AbortController;
}

/** Calls that overlap, and have the same key, share one transfer. Each hears its progress, and the last to abort ends it. */
export class SharedTransfers<T> {
  readonly #underWay = new Map<string, Transfer<T>>();

  async join(key: string, options: TransferOptions, begin: (shared: TransferOptions) => Promise<T>): Promise<T> {
    options.signal?.throwIfAborted();
    const transfer = this.#underWay.get(key) ?? this.#begin(key, begin);
    const caller = { ...options };
    transfer.callers.add(caller);
    try {
      return await abortable(transfer.result, options.signal);
    } finally {
      transfer.callers.delete(caller);
      if (transfer.callers.size === 0) {
        this.#forget(key, transfer.controller);
        transfer.controller.abort();
        await transfer.result.catch(ignore); // so that it has cleared up
      }
    }
  }

  #begin(key: string, begin: (shared: TransferOptions) => Promise<T>): Transfer<T> {
    const [callers, controller] = [new Set<TransferOptions>(), new AbortController()];
    const onProgress: TransferOptions["onProgress"] = (progress) => {
      for (const caller of callers) caller.onProgress?.(progress);
    };
    const result = begin({ signal: controller.signal, onProgress }).finally(() => this.#forget(key, controller));
    const transfer = { result, callers, controller };
    this.#underWay.set(key, transfer);
    return transfer;
  }

  #forget(key: string, controller: AbortController): void {
    if (this.#underWay.get(key)?.controller === controller) this.#underWay.delete(key);
  }
}
