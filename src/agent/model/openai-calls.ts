// Puts tool calls together from their deltas. Servers disagree on nearly every field of those.

import { fieldsOf, isFields, parseJson, textOf } from "../../support/json.ts";
import { randomId } from "../../support/text.ts";
import type { RawCall } from "./dialect.ts";
import { ModelFailure } from "./failures.ts";

// A model that makes more is in a loop.
const MAX_CALLS = 512;

interface Delta extends RawCall {
  index: number | undefined;
}

function readDelta(value: unknown): Delta {
  const { id, index, function: called, extra_content } = fieldsOf(value);
  const { name, arguments: given } = fieldsOf(called);
  return {
    id: textOf(id).trim(),
    index: typeof index === "number" ? index : undefined,
    name: textOf(name).trim(),
    arguments: isFields(given) ? JSON.stringify(given) : textOf(given),
    echo: extra_content ? { extra_content } : undefined,
  };
}

/** For servers that give two calls neither ids nor indexes of their own. */
function beginsAnother(call: Delta, delta: Delta): boolean {
  if (call.name && delta.name && call.name !== delta.name) return true;
  return delta.arguments.startsWith("{") && call.arguments.endsWith("}") && isFields(parseJson(call.arguments));
}

export class CallAssembler {
  readonly #calls: Delta[] = [];

  add(value: unknown): void {
    const delta = readDelta(value);
    const call = this.#continuedBy(delta);
    if (call && !beginsAnother(call, delta)) {
      call.id ||= delta.id;
      call.name ||= delta.name;
      call.echo ??= delta.echo;
      call.arguments += delta.arguments;
    } else if (this.#calls.push({ ...delta, name: delta.name || (call?.name ?? "") }) > MAX_CALLS) {
      throw new ModelFailure("parse", `The model made over ${MAX_CALLS} tool calls in one reply`, "retry");
    }
  }

  /** Each has a name, and an id of its own. */
  finish(): RawCall[] {
    const taken = new Set([""]);
    return this.#calls
      .filter((call) => call.name || call.arguments)
      .map(({ index: _, ...call }) => {
        const id = taken.has(call.id) ? `call_${randomId()}` : call.id;
        taken.add(id);
        return { ...call, id, name: call.name || "unnamed" };
      });
  }

  #continuedBy({ id, index, name }: Delta): Delta | undefined {
    const atIndex = this.#calls.filter((call) => index === undefined || call.index === index);
    const sameId = (call: Delta) => call.id === id;
    if (!id) return atIndex.at(-1);
    // A new id starts a new call, but only with a name: some servers make up an id for every delta.
    return atIndex.findLast(sameId) ?? (name ? undefined : (this.#calls.findLast(sameId) ?? atIndex.at(-1)));
  }
}
