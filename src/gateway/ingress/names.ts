// The hostnames of published ports.
import { createHash } from "node:crypto";
import { addressBytes, canonicalAddress } from "../../policy/addresses.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { unbracketed } from "../../support/urls.ts";

const MAX_HOSTNAME_LENGTH = 253;
const MAX_PORT = 65_535;
const LABEL = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/i;
// Browsers read a name that ends in a number as an address.
const NUMERIC_LABEL = /^(\d+|0x[\da-f]*)$/i;
const PREVIEW_LABEL = /^([1-9]\d{0,4})-([\da-f]{12})$/;
/** 96 bits: nobody can search for a name that gets another org's hostname. */
const DIGEST_LENGTH = 24;
/** With the port, the digest and what joins them, this fills a label. */
const MAX_HINT_LENGTH = 30;

/** One label under the domain, so that one wildcard record and certificate serve every preview. */
export function previewHostname(workspaceId: string, port: number, domain: string): string {
  return `${port}-${workspaceId}.${domain}`.toLowerCase();
}

export function parsePreviewHostname(hostname: string, domain: string): { workspaceId: string; port: number } | null {
  const suffix = `.${domain.toLowerCase()}`;
  if (!hostname.endsWith(suffix)) return null;
  const [, port, workspaceId] = PREVIEW_LABEL.exec(hostname.slice(0, -suffix.length)) ?? [];
  return workspaceId && Number(port) <= MAX_PORT ? { workspaceId, port: Number(port) } : null;
}

/** Such as `web-p3000-hDIGEST.203-0-113-7.sslip.io`, which resolves to the address in it. */
export function autoHostname(parts: { org: string; workspace: string; port: number; address: string }): string {
  const { org, workspace, port, address } = parts;
  const digest = createHash("sha256")
    .update(JSON.stringify([org, workspace]))
    .digest("hex");
  // Without dashes, no workspace's name can spell an address that sslip.io would answer with instead.
  const hint = workspace
    .toLowerCase()
    .replace(/[^a-z\d]/g, "")
    .slice(0, MAX_HINT_LENGTH);
  return `${hint || "x"}-p${port}-h${digest.slice(0, DIGEST_LENGTH)}.${addressLabel(address)}.sslip.io`;
}

function addressLabel(text: string): string {
  const address = canonicalAddress(unbracketed(text));
  if (address === null) {
    throw invalid(`An automatic hostname needs the ingress's IP address, and ${quoted(text)} is not one.`);
  }
  if (!address.includes(":")) return address.replaceAll(".", "-");
  // In full, since "::" could leave a dash at either end of the label.
  return addressBytes(address)
    .toString("hex")
    .replace(/(.{4})(?!$)/g, "$1-");
}

/** In lower case, and without a final dot. */
export function checkHostname(text: string): string {
  const name = text.replace(/\.$/, "");
  const labels = name.split(".");
  if (name.length > MAX_HOSTNAME_LENGTH || labels.length < 2 || !labels.every((label) => LABEL.test(label))) {
    throw invalid(
      `${quoted(text)} is not a hostname. Give one such as "app.example.com", with no scheme, port or wildcard, ` +
        'and an international name in its "xn--" form.',
    );
  }
  if (NUMERIC_LABEL.test(labels.at(-1) ?? "")) {
    throw invalid(`${quoted(text)} is an address. Give a hostname such as "app.example.com", or "auto".`);
  }
  return name.toLowerCase();
}

/** For a canonical hostname. As in a certificate or a policy, "*" stands for exactly one label. */
export function isAllowedHostname(hostname: string, allowList: readonly string[]): boolean {
  const wildcard = hostname.replace(/^[^.]+(?=\.)/, "*");
  return allowList.some((entry) => [hostname, wildcard].includes(entry.toLowerCase().replace(/\.$/, "")));
}

/** In lower case, without port, brackets or final dot. Null if the header is missing or malformed. */
export function hostnameOf(hostHeader: string | undefined): string | null {
  const [, host] = /^([\w.-]{1,254}|\[[\da-f:.]{2,45}\])(?::\d{1,5})?$/i.exec(hostHeader ?? "") ?? [];
  return (host && unbracketed(host).toLowerCase().replace(/\.$/, "")) || null;
}
