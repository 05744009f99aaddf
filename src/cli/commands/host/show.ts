import type { HostView } from "../../../api/operations/all.ts";
import { exactDuration, parseDuration } from "../../../support/durations.ts";
import { invalid } from "../../../support/failures.ts";
import { printable } from "../../../support/text.ts";
import { type Columns, gatewayCommand, JSON_FLAG, listFlags, printList } from "../../gateway/commands.ts";
import { printJson, printLine } from "../../report.ts";
import { age, printFacts } from "../../table.ts";

export const ONE_HOST = { usage: "NAME", operands: [1, 1] as [number, number] };
export const GRACE_FLAG = {
  grace: { value: "DURATION|forever", help: "How long its terminals outlive a lost link (default: forever)" },
} as const;

export function graceIn(text: string): number | "forever" {
  return text === "forever" ? text : parseDuration(text, "--grace");
}

function describeGrace({ grace_ms }: HostView): string {
  return grace_ms === null ? "forever" : exactDuration(grace_ms);
}

function factsOf(host: HostView): [string, string][] {
  const { offered_key, problem } = host;
  return Object.entries({
    name: host.name,
    id: host.id,
    status: `${host.status}, since ${age(host.since)}`,
    ...(problem && { problem }),
    ...(offered_key && { "offered key": `${offered_key.type} ${offered_key.fingerprint}` }),
    destination: host.destination ?? "-",
    "ssh config": host.ssh_config ?? "-",
    identity: host.identity,
    grace: describeGrace(host),
    platform: host.platform ?? "-",
    home: host.home ?? "-",
    forwards: host.forwards.map(({ port, local_port }) => `${local_port} -> ${port}`).join(", ") || "-",
    created: `${host.created_at} by ${host.created_by}`,
  });
}

const COLUMNS: Columns<HostView> = {
  NAME: ({ name }) => name,
  STATUS: ({ status }) => status,
  SINCE: ({ since }) => age(since),
  DESTINATION: ({ destination }) => destination ?? "-",
  GRACE: describeGrace,
  PROBLEM: ({ problem }) => problem?.split("\n")[0] ?? "",
};

export const ls = gatewayCommand({
  summary: "List hosts",
  usage: "",
  flags: listFlags("names"),
  operands: [0, 0],
  run: async (client, { flags }) => printList((await client.call("hosts.list", {})).items, COLUMNS, flags),
});

export const show = gatewayCommand({
  ...ONE_HOST,
  summary: "Describe a host",
  flags: JSON_FLAG,
  async run(client, { flags, operands: [host = ""] }) {
    const found = await client.call("hosts.get", { host });
    return flags.json ? printJson(found) : printFacts(factsOf(found));
  },
});

export const update = gatewayCommand({
  ...ONE_HOST,
  summary: "Change a host's grace period",
  flags: { grace: { ...GRACE_FLAG.grace, help: "How long its terminals outlive a lost link" }, ...JSON_FLAG },
  async run(client, { flags, operands: [host = ""] }) {
    if (flags.grace === undefined) throw invalid("Say what to change: --grace 900s, or --grace forever.");
    const updated = await client.call("hosts.update", { host, grace: graceIn(flags.grace) });
    return flags.json ? printJson(updated) : printLine(printable(updated.name));
  },
});

export const rm = gatewayCommand({
  ...ONE_HOST,
  summary: "Remove a host. Its files and worktrees stay on it",
  flags: { force: { short: "f", help: "Even if terminals may be running, which it ends" } },
  run: (client, { flags: { force }, operands: [host = ""] }) => client.call("hosts.remove", { host, force }),
});
