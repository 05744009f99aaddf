// Reads a provider's profile that is already data. Nothing here loads the YAML parser.
import { quoted } from "../../support/text.ts";
import type { Entry } from "../model.ts";
import { readDocument } from "../read/document.ts";
import { PROVIDER_PREFIX, readEntry } from "../read/entry.ts";
import { type Finding, Report, type Spot } from "../read/findings.ts";
import { checkOverlaps } from "../read/overlap.ts";
import type { Mapping } from "../read/plain-data.ts";
import { valuesOf } from "../read/shape.ts";
import { PROFILE_FORMAT, type WrittenCredential, type WrittenProfile } from "./format.ts";

export interface Provider {
  id: string;
  credentials: Credential[];
  /** Its key is `_provider_<id>`. */
  entry: Entry;
}

interface Credential {
  name: string;
  /** The environment variables that may hold it. */
  variables: string[];
  required: boolean;
}

export interface ProviderReading {
  findings: Finding[];
  /** Fields that parse, but that no box can honour. */
  unsupported: Finding[];
  /** Null if there is an error. */
  provider: Provider | null;
  /** Plain JSON data as written, to be stored and read again. Null if there is an error. */
  document: Mapping | null;
}

const PLACEMENT_KEYS = { header: "header_name", query: "query_param", path: "path_template" } as const;

function checkPlacement(written: WrittenCredential, at: Spot): void {
  const { auth_style, path_template } = written;
  const key = auth_style && auth_style !== "basic" && auth_style !== "bearer" && PLACEMENT_KEYS[auth_style];
  if (key && !written[key] && at.isWhole)
    at.in("auth_style").error(`"auth_style: ${auth_style}" needs "${key}". Add it.`);
  if (path_template && path_template.split("{credential}").length !== 2) {
    at.in("path_template").error('"path_template" must have "{credential}" exactly once, as in "/v1/{credential}/x".');
  }
}

function readCredential(written: WrittenCredential, at: Spot): Credential {
  const { name = "", env_vars, required = false, refresh, token_grant } = written;
  const wayOut = "Remove it, and put a token in the credential's variable.";
  if (refresh?.strategy && refresh.strategy !== "static" && refresh.strategy !== "external") {
    at.in("refresh").unsupported(
      `Holdfast renews no tokens, so it cannot honour "refresh" by ${refresh.strategy}. ${wayOut}`,
    );
  }
  if (token_grant) {
    at.in("token_grant").unsupported(`Holdfast fetches no tokens, so it cannot honour "token_grant". ${wayOut}`);
  } else if (!env_vars && at.isWhole) {
    at.warn('This credential never reaches a box. Name its variable in "env_vars".');
  }
  for (const [variable, spot] of env_vars ?? []) {
    // It is not shown back, as it may be the secret itself.
    if (!/^[A-Za-z_]\w*$/.test(variable))
      spot.error("This is not a variable's name. Write one such as API_KEY, with no value.");
  }
  checkPlacement(written, at);
  return { name, variables: [...new Set(valuesOf(env_vars))], required };
}

function readCredentials(written: WrittenProfile, root: Spot): Credential[] {
  const names = new Set<string>();
  const variables = new Set<string>();
  const credentials = (written.credentials ?? []).map(([item, at]) => {
    const credential = readCredential(item, at);
    if (item.name && names.has(item.name))
      at.in("name").error(`Two credentials are named ${quoted(item.name)}. Rename one.`);
    if (credential.variables.some((variable) => variables.has(variable))) {
      at.in("env_vars").error("An earlier credential has one of these variables. Give each its own.");
    }
    names.add(credential.name);
    for (const variable of credential.variables) variables.add(variable);
    return credential;
  });
  for (const [name, at] of written.discovery?.credentials ?? []) {
    if (names.has(name) || !root.in("credentials").isWhole) continue;
    at.warn(`No credential is named ${quoted(name)}, so this has no effect. Use a "name" from "credentials".`);
  }
  return credentials;
}

function interpret(written: WrittenProfile, root: Spot): Provider {
  const { id = "" } = written;
  if (!/^[a-z\d-]*$/.test(id))
    root.in("id").error(`The id cannot be ${quoted(id)}. Use lower-case letters, digits and "-".`);
  const credentials = readCredentials(written, root);
  const { entry, endpoints } = readEntry(`${PROVIDER_PREFIX}${id}`, written, root, credentials.length > 0);
  if (written.binaries && !written.endpoints && root.isWhole) {
    root.in("binaries").warn('These programs have nothing to reach. Add "endpoints", or remove them.');
  }
  for (const { endpoint, at } of credentials.length > 0 ? endpoints : []) {
    if (endpoint.allowUninspectedCredentials || !(endpoint.skipTls || endpoint.protocol === "tcp")) continue;
    const cause = "This endpoint's traffic is not opened, so the credentials cannot be put into it.";
    at.in(endpoint.skipTls ? "tls" : "protocol").error(
      `${cause} Remove this, or set "allow_uninspected_credentials: true".`,
    );
  }
  checkOverlaps(endpoints);
  return { id, credentials, entry };
}

export function readProvider(data: unknown, report: Report): ProviderReading {
  const { model, ...rest } = readDocument<WrittenProfile, Provider, Mapping>(data, PROFILE_FORMAT, interpret, report);
  return { ...rest, provider: model };
}

export function readProviderData(data: unknown): ProviderReading {
  return readProvider(data, new Report());
}
