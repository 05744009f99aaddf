// The names of the boxes, images and other things that a word may stand for.
import { fieldsOf, listOf, textOf } from "../../support/json.ts";
import { withRuntime } from "../boxes.ts";
import { withClient } from "../gateway/choose.ts";
import type { Position } from "./position.ts";

const ON_GATEWAY = {
  workspace: "workspaces.list",
  host: "hosts.list",
  term: "terminals.list",
  repo: "repositories.list",
  secret: "secrets.list",
  member: "members.list",
  token: "tokens.list",
  org: "orgs.list",
} as const;

const BY_PLACEHOLDER: Record<string, string> = {
  BOX: "box",
  IMAGE: "image",
  VOLUME: "volume",
  REPOSITORY: "repo",
};
/** Flags whose NAME is of something that exists. */
const BY_FLAG: Record<string, string> = { box: "box", host: "host", org: "org", repo: "repo", secret: "secret" };
/** The operand of these names something new, or is an invite's id. */
const UNLISTED = ["create", "add", "new", "invite", "uninvite"];

function kindAt({ path: [group = "", verb = ""], placeholder, flag }: Position): string | undefined {
  if (flag) return placeholder === "NAME" ? BY_FLAG[flag] : BY_PLACEHOLDER[placeholder];
  if (UNLISTED.includes(verb)) return undefined;
  return BY_PLACEHOLDER[placeholder] ?? (verb && /^(NAME|ID)$/.test(placeholder) ? group : undefined);
}

async function list(kind: string): Promise<unknown> {
  if (kind === "box") return withRuntime((runtime) => runtime.list());
  if (kind === "image") return withRuntime((runtime) => runtime.images.list());
  if (kind === "volume") return withRuntime((runtime) => runtime.volumes.list());
  if (!Object.hasOwn(ON_GATEWAY, kind)) return [];
  return withClient(async (client) => (await client.call(ON_GATEWAY[kind as keyof typeof ON_GATEWAY], {})).items);
}

export async function namesAt(position: Position): Promise<string[]> {
  const kind = kindAt(position);
  const field = position.placeholder === "ID" ? "id" : "name";
  const names = listOf(kind && (await list(kind))).map((item) => textOf(fieldsOf(item)[field]));
  // Bash puts a word on the line as it is, and a gateway can answer anything.
  return names.filter((name) => /^\w[\w.:/@+-]*$/.test(name));
}
