// Gets policies and provider profiles from where their users keep them, or throws all that is wrong with one.
import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { PolicyDocument } from "../../api/policy.ts";
import type { Policy } from "../../policy/model.ts";
import { BUILT_IN_PROVIDERS } from "../../policy/providers/built-in.ts";
import { type Provider, readProviderData, readProviderText } from "../../policy/providers/read.ts";
import { describeFinding, type Finding } from "../../policy/read/findings.ts";
import { MAX_DOCUMENT_BYTES } from "../../policy/read/plain-data.ts";
import { type Reading, readPolicyData, readPolicyText } from "../../policy/read/read.ts";
import { explained, invalid } from "../../support/failures.ts";
import { printable, quoted } from "../../support/text.ts";

// Enough for the reader to see that a file is too large, in any encoding.
const MAX_READ_BYTES = 4 * MAX_DOCUMENT_BYTES;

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

/** The file may be a pipe, or a device with no end. */
function readBounded(path: string, what: string): Buffer {
  const bytes = Buffer.allocUnsafeSlow(MAX_READ_BYTES);
  let [length, fd]: [number, number?] = [0];
  try {
    fd = openSync(path, "r");
    for (let count = 1; count > 0 && length < bytes.length; length += count) {
      count = readSync(fd, bytes, length, bytes.length - length, null);
    }
    return bytes.subarray(0, length);
  } catch (error) {
    throw explained(`read the ${what} ${quoted(path)}`, error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export function readPolicyFile(path: string): Reading {
  return readPolicyText(readBounded(path, "policy"));
}

/** Returns the warnings. */
function accept(source: string, { findings, unsupported }: Pick<Reading, "findings" | "unsupported">): string[] {
  const lines = (some: Finding[]) => some.map((finding) => describeFinding(printable(source), finding));
  const errors = findings.filter(({ severity }) => severity === "error");
  if (errors.length > 0) throw invalid(lines(errors).join("\n"));
  if (unsupported.length > 0) throw new HoldfastError("unsupported", lines(unsupported).join("\n"));
  return lines(findings);
}

/** `given` is a file's path, or the data. What no box can honour is an error only `forBox`. */
export function loadPolicy(given: string | object, { forBox = true } = {}): LoadedPolicy {
  const reading = typeof given === "string" ? readPolicyFile(given) : readPolicyData(given);
  const { policy, document, findings, unsupported } = reading;
  const remarks = unsupported.map((finding) => ({ ...finding, severity: "warning" as const }));
  const judged = forBox ? reading : { findings: [...findings, ...remarks], unsupported: [] };
  const warnings = accept(typeof given === "string" ? given : "policy", judged);
  if (!policy || !document) throw invalid("The policy cannot be read. Run `holdfast policy check` on it.");
  return { policy, document, warnings };
}

function acceptProvider(source: string, reading: ReturnType<typeof readProviderData>): LoadedProvider {
  const warnings = accept(source, reading);
  if (!reading.provider) throw invalid(`The provider profile ${quoted(source)} cannot be read.`);
  return { provider: reading.provider, document: reading.document, warnings };
}

export function loadStoredProvider(id: string, document: unknown): Provider {
  return acceptProvider(id, readProviderData(document)).provider;
}

/** A path, or the name of a profile in the home's `providers` folder, or of a built-in one. */
export function loadProvider(home: string, wanted: string): LoadedProvider {
  const isName = /^[a-z0-9-]+$/.test(wanted);
  const own = ["yaml", "yml"].map((suffix) => `${home}/providers/${wanted}.${suffix}`);
  const path = isName ? own.find((candidate) => existsSync(candidate)) : wanted;
  if (path) return acceptProvider(path, readProviderText(readBounded(path, "provider profile")));
  if (Object.hasOwn(BUILT_IN_PROVIDERS, wanted))
    return acceptProvider(wanted, readProviderData(BUILT_IN_PROVIDERS[wanted]));
  throw new HoldfastError(
    "not_found",
    `There is no provider ${quoted(wanted)}. Give one of ${Object.keys(BUILT_IN_PROVIDERS).join(", ")}; or a profile's ` +
      `path; or put the profile at ${quoted(own[0] ?? "")}.`,
  );
}
