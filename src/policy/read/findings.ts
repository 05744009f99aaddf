// What is wrong with a document, and where.
import { printable, quoted } from "../../support/text.ts";

/** Of errors, and again of warnings. Past a screenful or two, more of them help nobody. */
export const MAX_FINDINGS = 50;

export interface Finding {
  severity: "error" | "warning";
  message: string;
  /** Such as `network_policies.api.endpoints[0].access`. Empty for the whole document. */
  field: string;
  /** From 1. Null for data that was not read from text. */
  line: number | null;
  column: number | null;
}

export type Step = string | number;
type Position = Pick<Finding, "line" | "column">;
export type Part = "key" | "value";
/** For a path that leads nowhere, the position of the last thing on it that exists. */
type Locate = (path: readonly Step[], part: Part) => Position;

/** A function, where the words are costly and may be over the cap. */
type Message = string | (() => string);

const NOWHERE: Position = { line: null, column: null };

function fieldName(path: readonly Step[]): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w-]{1,100}$/.test(step) ? `.${step}` : `[${quoted(step)}]`;
  });
  return steps.join("").replace(/^\./, "");
}

/** One line for a terminal. `source` names the file, or the option, that the document came from. */
export function describeFinding(source: string, { message, field, line, column }: Finding): string {
  const place = line === null ? field && `: ${field}` : `:${line}:${column ?? 1}`;
  return `${printable(source)}${place}: ${message}`;
}

export class Report {
  readonly root: Spot = new Spot(this, null, "");
  readonly unsupported: Finding[] = [];
  /** The fields at or under which something could not be read. */
  readonly damaged = new Set<string>();
  locate: Locate = () => NOWHERE;
  spell: (path: readonly Step[]) => string | undefined = () => undefined;
  readonly #kept: Finding[] = [];
  readonly #counts = { error: 0, warning: 0 };

  get failed(): boolean {
    return this.#counts.error > 0;
  }

  /** `make` is not called for a finding that is over the cap. */
  add(severity: Finding["severity"], make: () => Omit<Finding, "severity">): void {
    if (++this.#counts[severity] <= MAX_FINDINGS) this.#kept.push({ severity, ...make() });
  }

  /** In the order of the text. */
  findings(): Finding[] {
    const findings = this.#kept.toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0) || (a.column ?? 0) - (b.column ?? 0));
    for (const severity of ["error", "warning"] as const) {
      const count = this.#counts[severity];
      const message = `Only ${MAX_FINDINGS} of ${count} ${severity}s are shown. Mend those to see the rest.`;
      if (count > MAX_FINDINGS) findings.push({ severity, message, field: "", ...NOWHERE });
    }
    return findings;
  }
}

/** A place in the document. It costs next to nothing until something is said about it. */
export class Spot {
  readonly #report: Report;
  readonly #parent: Spot | null;
  readonly #step: Step;

  constructor(report: Report, parent: Spot | null, step: Step) {
    this.#report = report;
    this.#parent = parent;
    this.#step = step;
  }

  get path(): Step[] {
    return this.#parent ? [...this.#parent.path, this.#step] : [];
  }

  get field(): string {
    return fieldName(this.path);
  }

  /** The nearest key, for a message. */
  get subject(): string {
    if (!this.#parent) return "The document";
    if (typeof this.#step === "string") return quoted(this.#step);
    return `An item of ${this.#parent.subject.replace(/^[AT]/, (first) => first.toLowerCase())}`;
  }

  /** How a number or a flag here was written, where the document was read from text. YAML makes 10 of 010. */
  get spelling(): string | undefined {
    return this.#report.spell(this.path);
  }

  /** False if a part of it was rejected. What it then seems to lack is no news. */
  get isWhole(): boolean {
    return this.#report.damaged.size === 0 || !this.#report.damaged.has(this.field);
  }

  in(step: Step): Spot {
    return new Spot(this.#report, this, step);
  }

  error(message: Message, part: Part = "value"): void {
    this.#report.add("error", () => this.#say(message, part));
  }

  /** An error after which the value is left out. */
  reject(message: Message, part: Part = "value"): undefined {
    this.error(message, part);
    for (let spot: Spot | null = this; spot?.isWhole; spot = spot.#parent) this.#report.damaged.add(spot.field);
  }

  warn(message: Message, part: Part = "value"): void {
    this.#report.add("warning", () => this.#say(message, part));
  }

  unsupported(message: string): void {
    this.#report.unsupported.push({ severity: "error", ...this.#say(message, "key") });
  }

  #say(message: Message, part: Part): Omit<Finding, "severity"> {
    const words = typeof message === "string" ? message : message();
    return { message: words, field: this.field, ...this.#report.locate(this.path, part) };
  }
}
