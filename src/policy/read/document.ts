// The steps that policies and profiles both go through.
import type { Finding, Report, Spot } from "./findings.ts";
import { plainCopy } from "./plain-data.ts";
import type { Format, Shape } from "./shape.ts";

export interface Outcome<Model, Document> {
  findings: Finding[];
  unsupported: Finding[];
  model: Model | null;
  document: Document | null;
}

/** `interpret` is given what was well formed even if the rest was not, so that all errors are found at once. */
export function readDocument<Written, Model, Document>(
  data: unknown,
  format: Format & { root: Shape<Written> },
  interpret: (written: Written, root: Spot) => Model,
  report: Report,
): Outcome<Model, Document> {
  const { root, unsupported } = report;
  const document = report.failed ? undefined : plainCopy(data, root);
  const written = report.failed ? undefined : (format.root as Shape<Written>).read(document ?? null, root, format);
  const model = written === undefined ? null : interpret(written, root);
  const findings = report.findings();
  if (report.failed) return { findings, unsupported, model: null, document: null };
  return { findings, unsupported, model, document: document as Document };
}
