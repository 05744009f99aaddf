// A transcript is a file of these, one to a line. docs/storage.md describes the format.
import { createReadStream } from "node:fs";
import type { AgentResult, AgentSandbox } from "../../api/agent.ts";
import { HoldfastError } from "../../api/errors.ts";
import { explained } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { fieldsOf, isFields, parseJson } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import type { Message } from "../messages.ts";

export const TRANSCRIPT_VERSION = 1;
// Over a whole context of any model, and under the longest string.
const MAX_LINE_BYTES = 256 * 1024 * 1024;

export interface Heading {
  type: "session";
  version: number;
  id: string;
  workspace: string;
  createdAt: string;
  /** The start of the first prompt. */
  title: string;
}

/** Where a run's changes go: to the workspace, to a copy of it, to an image's folder, or to a box of the user's. */
export type PlaceKind = "workspace" | "review" | "image" | "box";

export interface RunStart {
  type: "run";
  at: string;
  provider: string;
  model: string;
  /** Of the model's server. */
  host: string;
  sandbox: AgentSandbox;
  /** Paths of the host, which later runs hide too. */
  hide: string[];
  place: PlaceKind;
  workdir?: string | undefined;
}

export type Entry =
  | Heading
  | RunStart
  | { type: "message"; message: Message }
  /** These take the place of all the messages before them. */
  | { type: "compaction"; messages: Message[] }
  | ({ type: "end"; at: string } & Pick<AgentResult, "status" | "reason" | "usage">);

function hasStrings(value: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof fieldsOf(value)[name] === "string");
}

function isMessage(value: unknown): boolean {
  const { role, calls, thoughts } = fieldsOf(value);
  if (role === "tool") return hasStrings(value, "id", "name", "output");
  if (role !== "assistant") return role === "user" && hasStrings(value, "text");
  const isCall = (call: unknown) => hasStrings(call, "id", "name") && isFields(fieldsOf(call).input);
  return hasStrings(value, "text") && Array.isArray(thoughts) && Array.isArray(calls) && calls.every(isCall);
}

function isSound(entry: Record<string, unknown>, isFirst: boolean): boolean {
  const { type, version, message, messages } = entry;
  if (isFirst)
    return type === "session" && version === TRANSCRIPT_VERSION && hasStrings(entry, "id", "workspace", "title");
  if (type === "run") return hasStrings(entry, "provider", "model", "host", "place") && Array.isArray(entry.hide);
  if (type === "compaction") return Array.isArray(messages) && messages.every(isMessage);
  return type === "message" ? isMessage(message) : typeof type === "string";
}

function damaged(path: string, line: number): HoldfastError {
  const wayOut = "Delete that line and those after it to resume from before it, or begin a new session.";
  return new HoldfastError("corrupt", `Line ${line} of the transcript ${quoted(path)} is damaged. ${wayOut}`);
}

/** `end` is the offset after an entry. A last line that a kill has cut short is left out. */
export async function* entriesIn(path: string): AsyncGenerator<{ entry: Entry; end: number }> {
  let [line, number, end] = [new Gathered(), 1, 0];
  try {
    for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
      let from = 0;
      for (let at = chunk.indexOf("\n"); at >= 0; at = chunk.indexOf("\n", from)) {
        line.add(chunk.subarray(from, at + 1));
        const entry = fieldsOf(parseJson(line.bytes.toString()));
        if (number === 1 && Number(entry.version) > TRANSCRIPT_VERSION) {
          throw new HoldfastError(
            "unsupported",
            `${quoted(path)} is from a newer release of Holdfast. Upgrade to resume it.`,
          );
        }
        if (!isSound(entry, number === 1)) throw damaged(path, number);
        [end, line, from, number] = [end + line.length, new Gathered(), at + 1, number + 1];
        yield { entry: entry as unknown as Entry, end };
      }
      line.add(chunk.subarray(from));
      if (line.length > MAX_LINE_BYTES) throw damaged(path, number);
    }
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
}
