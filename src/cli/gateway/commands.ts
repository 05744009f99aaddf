// What the commands that only a gateway has have in common.
import type { OperationName, Output } from "../../api/operations/all.ts";
import { ROLES, type Role } from "../../api/operations/operation.ts";
import type { GatewayClient } from "../../remote/client.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { type Command, type Definition, defineCommand, type Flags, type Invocation } from "../command.ts";
import { confirm, isAttended } from "../questions.ts";
import { printJson, warn } from "../report.ts";
import { printTable } from "../table.ts";
import { withClient } from "./choose.ts";

export const JSON_FLAG = { json: { help: "Print it as JSON" } } as const;
export const YES_FLAG = { yes: { short: "y", help: "Do not ask" } } as const;
export const ROLE = { value: ROLES.join("|") } as const;

const ORG_FLAG = { org: { value: "NAME", help: "As a platform admin, act in this org" } } as const;

interface GatewayDefinition<F extends Flags> extends Omit<Definition<F>, "run"> {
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

type Paged = { [Name in OperationName]: Output<Name> extends { next: string | null } ? Name : never }[OperationName];
type Item<Name extends Paged> = Output<Name>["items"][number];

/** Prints every page of a list. */
export function listCommand<Name extends Paged>(
  operation: Name,
  summary: string,
  columns: Record<string, (item: Item<Name>) => string>,
): Command {
  return gatewayCommand({
    summary,
    usage: "",
    flags: { json: { help: "Print them as JSON" } },
    operands: [0, 0],
    async run(client, { flags }) {
      const items: Item<Name>[] = [];
      for await (const page of client.pages<Paged>(operation, {})) {
        items.push(...page.items);
        if ("warnings" in page) page.warnings.forEach(warn);
      }
      if (flags.json) return printJson(items);
      const rows = items.map((item) => Object.values(columns).map((cell) => cell(item)));
      return printTable(Object.keys(columns), rows);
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
