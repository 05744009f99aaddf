// The operation that a GraphQL document would have a server run.
import type { DocumentNode, SelectionSetNode } from "graphql/language/ast.js";
import { Kind } from "graphql/language/kinds.js";
import { Lexer } from "graphql/language/lexer.js";
import { parse } from "graphql/language/parser.js";
import { Source } from "graphql/language/source.js";
import { TokenKind } from "graphql/language/tokenKind.js";
import { errorMessage } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Operation } from "../model.ts";
import { MalformedCall } from "./json.ts";

// More than an honest document of the default size holds, and few enough to parse without holding up other boxes.
const MAX_TOKENS = 30_000;
// The parser recurses for each level.
const MAX_NESTING = 128;

function refuseExcess(source: Source): void {
  const lexer = new Lexer(source);
  let nesting = 0;
  for (let tokens = 1; lexer.advance().kind !== TokenKind.EOF; tokens++) {
    const { kind } = lexer.token;
    if (kind === TokenKind.BRACE_L || kind === TokenKind.BRACKET_L) nesting++;
    if (kind === TokenKind.BRACE_R || kind === TokenKind.BRACKET_R) nesting--;
    if (nesting > MAX_NESTING) throw new Error(`It is nested more than ${MAX_NESTING} deep.`);
    if (tokens > MAX_TOKENS) throw new Error(`It has more than ${MAX_TOKENS} tokens.`);
  }
}

function parseDocument(text: string): DocumentNode {
  // Parsers disagree on whether these end a comment, and so on what is selected.
  if (/\r(?!\n)|[\0\v\f\u0085\u2028\u2029]/.test(text) && text.includes("#")) {
    throw new MalformedCall("the query has both a comment and an unusual line break");
  }
  try {
    const source = new Source(text);
    refuseExcess(source);
    return parse(source, { noLocation: true });
  } catch (error) {
    throw new MalformedCall(`the query cannot be parsed (${quoted(errorMessage(error))})`);
  }
}

/** By their real names, not their aliases. Each fragment is visited once, so cycles and fan-out cost nothing. */
function rootFields(root: SelectionSetNode, fragments: ReadonlyMap<string, SelectionSetNode>): string[] {
  const fields = new Set<string>();
  const reached = new Set([root]);
  for (const { selections } of reached) {
    for (const selection of selections) {
      if (selection.kind === Kind.FIELD) fields.add(selection.name.value);
      else if (selection.kind === Kind.INLINE_FRAGMENT) reached.add(selection.selectionSet);
      else {
        const fragment = fragments.get(selection.name.value);
        if (!fragment) throw new MalformedCall(`the fragment ${quoted(selection.name.value)} is not defined`);
        reached.add(fragment);
      }
    }
  }
  if (fields.size === 0) throw new MalformedCall("the operation selects no field");
  return [...fields];
}

export function selectOperation(text: string, operationName: string | null): Operation {
  const fragments = new Map<string, SelectionSetNode>();
  const candidates = [];
  for (const definition of parseDocument(text).definitions) {
    if (definition.kind === Kind.OPERATION_DEFINITION) {
      if (operationName === null || definition.name?.value === operationName) candidates.push(definition);
    } else if (definition.kind === Kind.FRAGMENT_DEFINITION && !fragments.has(definition.name.value)) {
      fragments.set(definition.name.value, definition.selectionSet);
    } else throw new MalformedCall("the query defines a type, or one fragment twice");
  }
  const [chosen] = candidates;
  if (!chosen || candidates.length > 1) throw new MalformedCall('"operationName" does not single out one operation');
  return {
    type: chosen.operation,
    name: chosen.name?.value ?? null,
    fields: rootFields(chosen.selectionSet, fragments),
  };
}
