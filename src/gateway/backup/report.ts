// What a backup or a restore says that it has done.

/** Of something that a backup holds or lacks. */
export interface Item {
  kind: "key" | "org" | "member" | "token" | "secret" | "workspace" | "sandbox" | "host" | "volume" | "folder";
  /** Null for what is the whole gateway's. */
  org: string | null;
  name: string;
  /** "kept" is the home's own, in place of the backup's. Only "failed" is not as it should be. */
  outcome: "saved" | "restored" | "replaced" | "kept" | "left out" | "failed";
  note: string | null;
}

export interface Report {
  /** When the backup was begun, in ISO 8601. */
  createdAt: string;
  /** By table, how many were saved or added. */
  rows: Record<string, number>;
  images: number;
  items: Item[];
  warnings: string[];
}

export class Reporter {
  readonly report: Report;
  /** By id. */
  readonly orgNames = new Map<string, string>();

  constructor(createdAt: string) {
    this.report = { createdAt, rows: {}, images: 0, items: [], warnings: [] };
  }

  tell(kind: Item["kind"], orgId: string | null, name: string, outcome: Item["outcome"], note?: string): void {
    const org = orgId && (this.orgNames.get(orgId) ?? orgId);
    this.report.items.push({ kind, org, name, outcome, note: note || null });
  }

  countRows(table: string, count: number): void {
    if (count > 0) this.report.rows[table] = (this.report.rows[table] ?? 0) + count;
  }

  /** An image has one record. */
  countFile(path: string): void {
    if (/^orgs\/\w+\/images\/records\//.test(path)) this.report.images++;
  }

  readonly warn = (message: string): void => void this.report.warnings.push(message);
}
