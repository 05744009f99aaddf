// Reads a policy that is already data. Nothing here loads the YAML parser, which a box's start can do without.
import type { PolicyDocument } from "../../api/policy.ts";
import { quoted } from "../../support/text.ts";
import type { Policy } from "../model.ts";
import { readConfinement } from "./confinement.ts";
import { readDocument } from "./document.ts";
import { PROVIDER_PREFIX, readEntry } from "./entry.ts";
import { type Finding, Report, type Spot } from "./findings.ts";
import { POLICY_FORMAT, type WrittenPolicy } from "./format.ts";
import { checkMiddlewares } from "./middlewares.ts";
import { checkOverlaps } from "./overlap.ts";

export interface Reading {
  findings: Finding[];
  /** Null if there is an error. */
  policy: Policy | null;
  /** Plain JSON data as written, to be stored and read again. Null if there is an error. */
  document: PolicyDocument | null;
  /** Fields that parse, but that no box can honour. */
  unsupported: Finding[];
}

function interpret(written: WrittenPolicy, root: Spot): Policy {
  if (written.version !== undefined && written.version !== 1) {
    root
      .in("version")
      .error('Holdfast reads only version 1 of the format. Write "version: 1", with no quotes around the 1.');
  }
  const confinement = readConfinement(written, root);
  const entries = (written.network_policies ?? []).map(([[key, entry], at]) => {
    if (key.startsWith(PROVIDER_PREFIX)) {
      at.error(`${quoted(key)} begins with "${PROVIDER_PREFIX}", which is kept for providers. Rename it.`, "key");
    }
    if (!entry.endpoints && at.isWhole) at.warn('This entry allows nothing. Add "endpoints", or remove it.', "key");
    return readEntry(key, entry, at);
  });
  const endpoints = entries.flatMap((entry) => entry.endpoints);
  checkOverlaps(endpoints);
  checkMiddlewares(written.network_middlewares, endpoints, root.in("network_middlewares"));
  return { ...confinement, entries: entries.map(({ entry }) => entry) };
}

export function readPolicy(data: unknown, report: Report): Reading {
  const { model, ...rest } = readDocument<WrittenPolicy, Policy, PolicyDocument>(
    data,
    POLICY_FORMAT,
    interpret,
    report,
  );
  return { ...rest, policy: model };
}

/** For an object from a caller or a stored record. `undefined` in it means absent. */
export function readPolicyData(data: unknown): Reading {
  return readPolicy(data, new Report());
}
