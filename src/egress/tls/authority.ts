// A box's own certificate authority, and the certificates that it signs.

import { createECDH, createHash, randomBytes, sign } from "node:crypto";
import { isIP } from "node:net";
import { addressBytes } from "../../policy/addresses.ts";
import { bitString, element, fromPem, itemAt, objectId, sequence, smallInteger, Tag, time, toPem } from "./der.ts";

export interface Authority {
  /** PEM. */
  certificate: string;
  /** A JWK, which OpenSSL 3 reads several times faster than PEM. */
  key: string;
}

type Jwk = { kty: "EC"; crv: "P-256"; x: string; y: string; d: string };

const DAY_MS = 86_400_000;
/** For a clock that is set back, or a box that moves to a machine whose clock is behind. */
const BACKDATE_MS = 2 * DAY_MS;
const AUTHORITY_LIFE_MS = 20 * 366 * DAY_MS;
/** Some verifiers refuse more than 398 days. */
export const LEAF_LIFE_MS = 90 * DAY_MS;
/** X.520's limit. */
const MAX_COMMON_NAME_BYTES = 64;
const SERIAL_BYTES = 16;
const KEY_ID_BYTES = 20;
const COORDINATE_BYTES = 32;
const UNCOMPRESSED_POINT = Buffer.of(4);
/** Among the fields of a certificate's signed part. */
const SUBJECT_POSITION = 5;

const TRUE = element(Tag.boolean, Buffer.of(0xff));
const VERSION_3 = element(Tag.explicit, smallInteger(2));
const P256 = objectId("1.2.840.10045.3.1.7");
const P256_KEY = sequence(objectId("1.2.840.10045.2.1"), P256);
const ECDSA_WITH_SHA256 = sequence(objectId("1.2.840.10045.4.3.2"));
const SERVER_AUTH = objectId("1.3.6.1.5.5.7.3.1");
const CLIENT_AUTH = objectId("1.3.6.1.5.5.7.3.2");
const DIGITAL_SIGNATURE = bitString(Buffer.of(0x80), 7);
const CERTIFICATE_AND_CRL_SIGNING = bitString(Buffer.of(0x06), 1);
const DNS_NAME = Tag.implicit + 2;
const IP_ADDRESS = Tag.implicit + 7;

const COMMON_NAME = objectId("2.5.4.3");
const ORGANIZATION = objectId("2.5.4.10");
const SUBJECT_KEY_ID = objectId("2.5.29.14");
const KEY_USAGE = objectId("2.5.29.15");
const SUBJECT_ALT_NAME = objectId("2.5.29.17");
const BASIC_CONSTRAINTS = objectId("2.5.29.19");
const AUTHORITY_KEY_ID = objectId("2.5.29.35");
const EXTENDED_KEY_USAGE = objectId("2.5.29.37");

/** `name` is only for people to read. */
export function createAuthority(name: string): Authority {
  const key = newKey();
  const subject = distinguishedName("Holdfast CA", name.replace(/[^ -~]/g, "?").slice(0, MAX_COMMON_NAME_BYTES));
  const self = { name: subject, key };
  const certificate = certify(self, self, AUTHORITY_LIFE_MS, [
    extension(BASIC_CONSTRAINTS, sequence(TRUE, smallInteger(0)), TRUE),
    extension(KEY_USAGE, CERTIFICATE_AND_CRL_SIGNING, TRUE),
  ]);
  return { certificate, key: JSON.stringify(key) };
}

/** A certificate and its key, in PEM, for a name or an IP address. A lasting one is for what cannot be given another. */
export function issue(
  authority: Authority,
  host: string,
  { isClient = false, isLasting = false } = {},
): { cert: string; key: string } {
  const name = host.replace(/\.$/, "");
  const subject = { name: distinguishedName("Holdfast", name), key: newKey() };
  const issuer = {
    name: itemAt(itemAt(fromPem(authority.certificate), 0), SUBJECT_POSITION),
    key: JSON.parse(authority.key) as Jwk,
  };
  const altName = isIP(name) ? element(IP_ADDRESS, addressBytes(name)) : element(DNS_NAME, Buffer.from(name));
  const cert = certify(subject, issuer, isLasting ? AUTHORITY_LIFE_MS : LEAF_LIFE_MS, [
    extension(BASIC_CONSTRAINTS, sequence(), TRUE),
    extension(KEY_USAGE, DIGITAL_SIGNATURE, TRUE),
    extension(EXTENDED_KEY_USAGE, sequence(isClient ? CLIENT_AUTH : SERVER_AUTH)),
    extension(SUBJECT_ALT_NAME, sequence(altName)),
  ]);
  return { cert, key: privateKeyPem(subject.key) };
}

interface Party {
  name: Buffer;
  key: Jwk;
}

function certify(subject: Party, issuer: Party, lifeMs: number, extensions: Buffer[]): string {
  const now = Date.now();
  const keyIds = [
    extension(SUBJECT_KEY_ID, element(Tag.octetString, keyId(subject.key))),
    extension(AUTHORITY_KEY_ID, sequence(element(Tag.implicit, keyId(issuer.key)))),
  ];
  const signed = sequence(
    VERSION_3,
    // The leading 1 keeps the serial positive, and its encoding the shortest.
    element(Tag.integer, Buffer.of(1), randomBytes(SERIAL_BYTES)),
    ECDSA_WITH_SHA256,
    issuer.name,
    sequence(time(now - BACKDATE_MS), time(now + lifeMs)),
    subject.name,
    sequence(P256_KEY, bitString(publicPoint(subject.key))),
    element(Tag.explicit + 3, sequence(...extensions, ...keyIds)),
  );
  const signature = sign("sha256", signed, { format: "jwk", key: issuer.key });
  return toPem("CERTIFICATE", sequence(signed, ECDSA_WITH_SHA256, bitString(signature)));
}

function extension(id: Buffer, value: Buffer, critical: Buffer = Buffer.alloc(0)): Buffer {
  return sequence(id, critical, element(Tag.octetString, value));
}

/** A common name that does not fit is left out: verifiers go by the alternative name. */
function distinguishedName(organization: string, commonName: string): Buffer {
  const part = (id: Buffer, text: string) => element(Tag.set, sequence(id, element(Tag.utf8String, Buffer.from(text))));
  const fits = commonName !== "" && Buffer.byteLength(commonName) <= MAX_COMMON_NAME_BYTES;
  return sequence(part(ORGANIZATION, organization), ...(fits ? [part(COMMON_NAME, commonName)] : []));
}

/** ECDH gives the same keys as ECDSA needs, as plain numbers and without OpenSSL's slow encoders. */
function newKey(): Jwk {
  const pair = createECDH("prime256v1");
  const point = pair.generateKeys().subarray(UNCOMPRESSED_POINT.length);
  const secret = Buffer.concat([Buffer.alloc(COORDINATE_BYTES), pair.getPrivateKey()]).subarray(-COORDINATE_BYTES);
  return {
    kty: "EC",
    crv: "P-256",
    x: point.toString("base64url", 0, COORDINATE_BYTES),
    y: point.toString("base64url", COORDINATE_BYTES),
    d: secret.toString("base64url"),
  };
}

function publicPoint({ x, y }: Jwk): Buffer {
  return Buffer.concat([UNCOMPRESSED_POINT, Buffer.from(x, "base64url"), Buffer.from(y, "base64url")]);
}

function keyId(key: Jwk): Buffer {
  return createHash("sha256").update(publicPoint(key)).digest().subarray(0, KEY_ID_BYTES);
}

/** As RFC 5915 has it. */
function privateKeyPem(key: Jwk): string {
  const der = sequence(
    smallInteger(1),
    element(Tag.octetString, Buffer.from(key.d, "base64url")),
    element(Tag.explicit, P256),
    element(Tag.explicit + 1, bitString(publicPoint(key))),
  );
  return toPem("EC PRIVATE KEY", der);
}
