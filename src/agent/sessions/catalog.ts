// Finds sessions. Each has a folder of its own and there is no index, so runs side by side share nothing.
import { readdirSync, statSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { explained, invalid, unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { entriesIn, type Heading, type RunStart } from "./records.ts";

export interface SessionInfo extends Omit<Heading, "type" | "version"> {
  updatedAt: string;
}

function sessionsFolder(stateFolder: string): string {
  return `${stateFolder}/sessions`;
}

export function transcriptPath(stateFolder: string, id: string): string {
  return `${sessionsFolder(stateFolder)}/${id}/transcript.jsonl`;
}

/** CodeWhale's own sessions may lie beside them. */
function sessionIds(stateFolder: string): string[] {
  try {
    const names = unless(["ENOENT"], () => readdirSync(sessionsFolder(stateFolder))) ?? [];
    return names.filter((name) => /^[\da-f]{12}$/.test(name));
  } catch (error) {
    throw explained(`list ${quoted(sessionsFolder(stateFolder))}`, error);
  }
}

async function headingOf(path: string): Promise<Heading | undefined> {
  for await (const { entry } of entriesIn(path)) return entry as Heading;
  return undefined;
}

/** The latest first. One that cannot be read is left out. */
export async function* listSessions(stateFolder: string): AsyncGenerator<SessionInfo> {
  const found = sessionIds(stateFolder).flatMap((id) => {
    const stats = unless(["ENOENT", "ENOTDIR", "EACCES"], () => statSync(transcriptPath(stateFolder, id)));
    return stats ? { id, stats } : [];
  });
  for (const { id, stats } of found.sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)) {
    const heading = await headingOf(transcriptPath(stateFolder, id)).catch(ignore);
    if (!heading) continue;
    const { workspace, createdAt, title } = heading;
    yield { id, workspace, createdAt, updatedAt: stats.mtime.toISOString(), title };
  }
}

/** `wanted` is an id or its start, or true for the workspace's latest. */
export async function findSession(stateFolder: string, wanted: string | true, workspace: string): Promise<string> {
  const missing = (what: string) =>
    new HoldfastError("not_found", `There is no session ${what}. \`holdfast agent sessions\` lists those there are.`);
  if (wanted === true) {
    for await (const session of listSessions(stateFolder)) if (session.workspace === workspace) return session.id;
    throw missing(`of ${quoted(workspace)} to continue`);
  }
  const start = wanted.trim().toLowerCase();
  const [id, ...others] = sessionIds(stateFolder).filter((each) => start !== "" && each.startsWith(start));
  if (!id) throw missing(quoted(wanted));
  if (others.length > 0)
    throw invalid(`${others.length + 1} sessions start with ${quoted(wanted)}. Give more of the id.`);
  return id;
}

export async function lastRunOf(stateFolder: string, id: string): Promise<RunStart | undefined> {
  let last: RunStart | undefined;
  for await (const { entry } of entriesIn(transcriptPath(stateFolder, id))) if (entry.type === "run") last = entry;
  return last;
}
