// Gets policies and provider profiles from where their users keep them, or throws all that is wrong with one.

import { existsSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { PolicyDocument } from "../../api/policy.ts";
import type { Policy } from "../../policy/model.ts";
import { BUILT_IN_PROVIDERS } from "../../policy/providers/built-in.ts";
import {
  type Provider,
  type ProviderReading,
  readProviderData,
  readProviderText,
} from "../../policy/providers/read.ts";
import { describeFinding, type Finding } from "../../policy/read/findings.ts";
import { MAX_DOCUMENT_BYTES } from "../../policy/read/plain-data.ts";
import { type Reading, readPolicyData, readPolicyText } from "../../policy/read/read.ts";
import { explained, invalid } from "../../support/failures.ts";
import { readBounded } from "../../support/files.ts";
import { RecentMap } from "../../support/recent-map.ts";
import { quoted } from "../../support/text.ts";

const MAX_KEPT_READINGS = 8;

/** By content. Many boxes are given one file, and YAML takes a millisecond for every few dozen lines. */
const readings = new RecentMap<string, Reading>(MAX_KEPT_READINGS);

export interface LoadedPolicy {
  policy: Policy;
  document: PolicyDocument;
  warnings: string[];
}

export interface LoadedProvider {
  provider: Provider;
  document: unknown;
  warnings: string[];
}

/** A file that is too long is for the parser to report. */
function contentOf(path: string, what: string): Buffer {
  try {
    return readBounded(path, MAX_DOCUMENT_BYTES);
  } catch (error) {
    throw explained(`read the ${what} ${quoted(path)}`, error);
  }
}

export function readPolicyFile(path: string): Reading {
  const content = contentOf(path, "policy");
  const key = content.toString("latin1");
  const reading = readings.get(key) ?? readPolicyText(content);
  readings.set(key, reading);
  return reading;
}

export function readProviderFile(path: string): ProviderReading {
  return readProviderText(contentOf(path, "provider profile"));
}

/** For a file that is only looked at, what no box can honour is a warning like the others. */
export function remarksOn({ findings, unsupported }: Pick<Reading, "findings" | "unsupported">): Finding[] {
  const asWarning = (finding: Finding): Finding => ({
    ...finding,
    severity: "warning",
    message: `No box will take this. ${finding.message}`,
  });
  return [...findings, ...unsupported.map(asWarning)];
}

/** Returns the warnings. */
function accept(source: string, { findings, unsupported }: Pick<Reading, "findings" | "unsupported">): string[] {
  const lines = (some: Finding[]) => some.map((finding) => describeFinding(source, finding));
  const errors = findings.filter(({ severity }) => severity === "error");
  if (errors.length > 0) throw invalid(lines(errors).join("\n"));
  if (unsupported.length > 0) throw new HoldfastError("unsupported", lines(unsupported).join("\n"));
  return lines(findings);
}

/** `given` is a file's path, or the data. What no box can honour is an error only `forBox`. */
export function loadPolicy(given: string | object, { forBox = true } = {}): LoadedPolicy {
  const reading = typeof given === "string" ? readPolicyFile(given) : readPolicyData(given);
  const { policy, document } = reading;
  const judged = forBox ? reading : { findings: remarksOn(reading), unsupported: [] };
  const warnings = accept(typeof given === "string" ? given : "policy", judged);
  if (!policy || !document) throw invalid("The policy cannot be read. Run `holdfast policy check` on it.");
  return { policy, document, warnings };
}

function acceptProvider(source: string, reading: ProviderReading): LoadedProvider {
  const warnings = accept(source, reading);
  if (!reading.provider) throw invalid(`The provider profile ${quoted(source)} cannot be read.`);
  return { provider: reading.provider, document: reading.document, warnings };
}

export function loadStoredProvider(id: string, document: unknown): Provider {
  return acceptProvider(id, readProviderData(document)).provider;
}

/**
 * The data, a path, or the name of a profile in the home's `providers` folder (if there is a home), or of a built-in
 * one.
 */
export function loadProvider(home: string | null, wanted: string | object): LoadedProvider {
  if (typeof wanted !== "string") return acceptProvider("provider", readProviderData(wanted));
  const isName = /^[a-z0-9-]+$/.test(wanted);
  const own = home ? ["yaml", "yml"].map((suffix) => `${home}/providers/${wanted}.${suffix}`) : [];
  const path = isName ? own.find((candidate) => existsSync(candidate)) : wanted;
  if (path) return acceptProvider(path, readProviderFile(path));
  if (Object.hasOwn(BUILT_IN_PROVIDERS, wanted))
    return acceptProvider(wanted, readProviderData(BUILT_IN_PROVIDERS[wanted]));
  throw new HoldfastError(
    "not_found",
    `There is no provider ${quoted(wanted)}. Give one of ${Object.keys(BUILT_IN_PROVIDERS).join(", ")}; or ` +
      (own[0] ? `a profile's path; or put the profile at ${quoted(own[0])}.` : "a profile's content."),
  );
}
