// `holdfast agent sessions`
import { listSessions, type SessionInfo } from "../../agent/sessions/catalog.ts";
import { printJson } from "../report.ts";
import { age, printTable } from "../table.ts";
import { stateFolder } from "./config.ts";

const TITLE_COLUMNS = 60;

export async function printSessions(asJson: boolean): Promise<void> {
  const sessions: SessionInfo[] = [];
  for await (const session of listSessions(stateFolder())) sessions.push(session);
  if (asJson) return printJson(sessions);
  const row = ({ id, updatedAt, workspace, title }: SessionInfo) => [
    id,
    age(updatedAt),
    workspace,
    title.replace(/\s+/g, " ").slice(0, TITLE_COLUMNS).toWellFormed(),
  ];
  printTable(["ID", "UPDATED", "WORKSPACE", "PROMPT"], sessions.map(row));
}
