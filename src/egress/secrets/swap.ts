// Puts real values in the place of placeholders, for one request. All text has one character for each byte.
import { HTTP_PORT, HTTPS_PORT } from "../../support/urls.ts";
import { type Header, isHeaderValue, withHeader } from "../http/headers.ts";
import { Refusal } from "../http/refusal.ts";
import type { BoundSecret } from "../tunnel.ts";
import { basicAuthOf, type Placeholders } from "./placeholders.ts";
import { asBytes, jsonEscaped, percentEncoded } from "./spellings.ts";

/** In one head, body or message. A value may be far longer than its placeholder, so this bounds what they grow to. */
const MAX_SWAPS = 256;

export type Encoding = (value: string) => string;

export interface Destination {
  host: string;
  port: number;
  /** Canonical. */
  path: string;
}

/** The secret's places that match the destination. */
type PlacesOf = (secret: BoundSecret) => BoundSecret["places"];

const inJson: Encoding = (value) => asBytes(jsonEscaped(value));

export function inHeader(value: string): string {
  const bytes = asBytes(value);
  if (isHeaderValue(bytes)) return bytes;
  throw new Refusal("credential_unavailable", "The secret has a control character, so no header can carry it");
}

/** How a value is written into a body of that type. Null if none is. */
export function bodyEncoding(contentType: string): Encoding | null {
  const type = contentType.replace(/;.*/, "").trim().toLowerCase();
  if (/[/+]json$/.test(type)) return inJson;
  if (type === "application/x-www-form-urlencoded") return percentEncoded;
  return type.startsWith("text/") ? asBytes : null;
}

/** Every method throws a Refusal at a placeholder that may not be swapped. */
export class Swap {
  readonly #placeholders: Placeholders;
  readonly #added: readonly BoundSecret[];
  readonly #destination: Destination;
  readonly #placesOf: PlacesOf;
  #count = 0;
  /** A secret that has been swapped in, and that is not to cross the internet in the clear. */
  #needsTls: string | null = null;

  /** `added` are the headers that this destination is given unasked. */
  constructor(placeholders: Placeholders, added: readonly BoundSecret[], destination: Destination, placesOf: PlacesOf) {
    this.#placeholders = placeholders;
    this.#added = added;
    this.#destination = destination;
    this.#placesOf = placesOf;
  }

  get isUsed(): boolean {
    return this.#count > 0;
  }

  /** `query` is empty, or begins with "?". Its keys are left alone. */
  target(query: string): string {
    const path = this.#text(this.#destination.path, percentEncoded);
    return path + query.replace(/=[^&]+/g, (value) => this.#queryValue(value));
  }

  #queryValue(value: string): string {
    const swapped = this.#text(value, percentEncoded);
    // A "%" before it would take in the secret's start, and an echo of the rest would not be masked.
    if (swapped === value || !/%(?![\da-f]{2})/i.test(value)) return swapped;
    throw new Refusal("invalid_request_target", 'A placeholder stands beside a "%" without two hex digits');
  }

  headers(written: readonly Header[]): Header[] {
    let headers = written.map(([name, value]): Header => [name, /^host$/i.test(name) ? value : this.header(value)]);
    for (const secret of this.#added) {
      const { header: name = "" } = secret;
      headers = withHeader(headers, name, inHeader(this.#valueOf([secret], `The header ${name}`)));
    }
    return headers;
  }

  header(value: string): string {
    const basic = basicAuthOf(value);
    if (!basic || !this.#placeholders.areIn(basic.credentials)) return this.#text(value, inHeader);
    return basic.scheme + Buffer.from(this.#text(basic.credentials, asBytes), "latin1").toString("base64");
  }

  body(bytes: Buffer, encoding: Encoding): Buffer {
    return Buffer.from(this.#text(bytes.toString("latin1"), encoding), "latin1");
  }

  /** A WebSocket's text has no type, so it is taken for JSON if it begins like it. */
  message(bytes: Buffer): Buffer {
    this.#count = 0;
    const text = bytes.toString("latin1");
    return Buffer.from(this.#text(text, /^\s*[{["]/.test(text) ? inJson : asBytes), "latin1");
  }

  /** To be called before what has been swapped is sent to the internet without TLS. */
  checkCleartext(): void {
    if (this.#needsTls === null) return;
    const { host } = this.#destination;
    throw new Refusal(
      "credential_endpoint_mismatch",
      `${this.#needsTls} is not sent in cleartext. Use https://, or list ${host}:${HTTP_PORT} among the secret's hosts`,
    );
  }

  #text(text: string, encoding: Encoding): string {
    return this.#placeholders.replace(text, (secrets, name) => encoding(this.#valueOf(secrets, name)));
  }

  #valueOf(secrets: BoundSecret[], name: string): string {
    const { host, port, path } = this.#destination;
    if (secrets.length === 0) throw new Refusal("credential_unavailable", `The box has no secret named ${name}`);
    const secret = secrets.find((candidate) => this.#placesOf(candidate).length > 0);
    if (!secret) throw new Refusal("credential_endpoint_mismatch", `${name} is not for ${path} on ${host}:${port}`);
    if (++this.#count > MAX_SWAPS) throw new Refusal("limit_exceeded", `More than ${MAX_SWAPS} placeholders at once`);
    const listsPort = this.#placesOf(secret).some(({ ports }) => ports !== null);
    if (port === HTTPS_PORT || (port === HTTP_PORT && !listsPort)) this.#needsTls = name;
    return secret.value;
  }
}
