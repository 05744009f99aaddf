// What the commands that only a gateway has have in common.
import type { OperationName, Output } from "../../api/operations/all.ts";
import { ROLES, type Role } from "../../api/operations/operation.ts";
import type { GatewayClient } from "../../remote/client.ts";
import { invalid } from "../../support/failures.ts";
import { printable, quoted } from "../../support/text.ts";
import { forEachName } from "../boxes.ts";
import {
  ANY_NUMBER,
  type Command,
  type Definition,
  defineCommand,
  type Flags,
  type Invocation,
  type Values,
} from "../command.ts";
import { confirm, isAttended } from "../questions.ts";
import { printJson, printLine, warn } from "../report.ts";
import { printTable } from "../table.ts";
import { withClient } from "./choose.ts";

export const JSON_FLAG = { json: { help: "Print it as JSON" } } as const;
export const YES_FLAG = { yes: { short: "y", help: "Do not ask" } } as const;
export const ROLE = { value: ROLES.join("|") } as const;

const ORG_FLAG = { org: { value: "NAME", help: "As a platform admin, act in this org" } } as const;

export interface GatewayDefinition<F extends Flags> extends Omit<Definition<F>, "run"> {
  /** It may resolve to an exit status. */
  run(client: GatewayClient, invocation: Invocation<F>): Promise<unknown>;
}

export function gatewayCommand<const F extends Flags>(definition: GatewayDefinition<F>): Command {
  return defineCommand({
    ...definition,
    flags: { ...definition.flags, ...ORG_FLAG } as Flags,
    run: (invocation) =>
      withClient(async (client) => {
        client.org = (invocation.flags.org as string | undefined) ?? client.org;
        const status = await definition.run(client, invocation as Invocation<F>);
        return typeof status === "number" ? status : 0;
      }),
  });
}

interface Removal<F extends Flags> extends Pick<Definition<F>, "summary" | "usage" | "flags"> {
  remove(client: GatewayClient, name: string, flags: Values<F>): Promise<unknown>;
}

/** As `holdfast rm` does, it takes several names, and prints each that has gone. */
export function removeCommand<const F extends Flags>({ remove, ...definition }: Removal<F>): Command {
  return gatewayCommand({
    ...definition,
    operands: [1, ANY_NUMBER],
    run: (client, { flags, operands }) =>
      forEachName([...new Set(operands)], (name) => remove(client, name, flags).then(() => printable(name))),
  });
}

/** Each column's cell, by its heading. The first is what other commands know an item by. */
export type Columns<T> = Record<string, (item: T) => string>;

export function listFlags(key: "names" | "ids") {
  return { quiet: { short: "q", help: `Print only their ${key}` }, json: { help: "Print them as JSON" } } as const;
}

export function printList<T>(items: T[], columns: Columns<T>, flags: { json: boolean; quiet: boolean }): void {
  const rows = items.map((item) => Object.values(columns).map((cell) => cell(item)));
  if (flags.json) printJson(items);
  else if (flags.quiet) for (const [key = ""] of rows) printLine(printable(key));
  else printTable(Object.keys(columns), rows);
}

type Paged = { [Name in OperationName]: Output<Name> extends { next: string | null } ? Name : never }[OperationName];
type Item<Name extends Paged> = Output<Name>["items"][number];

/** Prints every page of a list. */
export function listCommand<Name extends Paged>(
  operation: Name,
  summary: string,
  columns: Columns<Item<Name>>,
): Command {
  return gatewayCommand({
    summary,
    usage: "",
    flags: listFlags("ID" in columns ? "ids" : "names"),
    operands: [0, 0],
    async run(client, { flags }) {
      const items: Item<Name>[] = [];
      for await (const page of client.pages<Paged>(operation, {})) {
        items.push(...page.items);
        if ("warnings" in page) page.warnings.forEach(warn);
      }
      printList(items, columns, flags);
    },
  });
}

export function roleIn(text: string | undefined): Role | undefined {
  const role = ROLES.find((name) => name === text);
  if (role || text === undefined) return role;
  throw invalid(`A role is one of ${ROLES.join(", ")}, and ${quoted(text)} is not.`);
}

/** Throws unless the user has agreed to what `question` says would be lost. */
export async function requireConsent(question: string, { yes }: { yes: boolean }): Promise<void> {
  if (yes) return;
  if (!isAttended()) throw invalid(`${question} There is no terminal to ask at, so nothing was done. Add --yes.`);
  if (!(await confirm(question, false))) throw invalid("Nothing was done.");
}
