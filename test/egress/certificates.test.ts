import { createPrivateKey, X509Certificate } from "node:crypto";
import { once } from "node:events";
import * as tls from "node:tls";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { BoxCertificates } from "../../src/egress/tls/certificates.ts";
import { fromPem, toPem } from "../../src/egress/tls/der.ts";
import { testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { serve } from "../support/servers.ts";

const DAY_MS = 86_400_000;
const NAME = "api.example.test";
const HOSTS = [NAME, `${"a".repeat(60)}.${"b".repeat(60)}.example.test`, "192.0.2.7", "2001:db8::7:0:1"];
const authority = createAuthority("a box whose name is ☃ and much too long for a common name ".repeat(2));

function setClock(time) {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(time) });
  onTestFinished(() => vi.useRealTimers());
}

const secureServer = (host, signer = authority) => serve(tls.createServer(issue(signer, host), (peer) => peer.end()));

/** Null if the server is trusted, or else the error's code. */
async function objectionTo({ port }, secureContext) {
  const socket = tls.connect({ host: "127.0.0.1", port, servername: NAME, secureContext, rejectUnauthorized: false });
  await once(socket, "secureConnect");
  socket.destroy();
  return socket.authorizationError;
}

describe.each(HOSTS)("a certificate for %s", (host) => {
  testWith("openssl")("passes OpenSSL's strict checks", async () => {
    const name = [host.endsWith(".test") ? "-verify_hostname" : "-verify_ip", host];
    const checks = ["-x509_strict", "-check_ss_sig", "-purpose", "sslserver", "-auth_level", "3", ...name];
    const verify = start(["bash", "-c", 'openssl verify "$@" -CAfile <(echo "$CA")', "-", ...checks], {
      env: { CA: authority.certificate },
      input: issue(authority, host).cert,
    });
    expect(await verify.done).toMatchObject({ status: 0, stdout: "stdin: OK\n" });
  });

  testWith("python3")("passes Python's strict checks", async () => {
    const script = `
import socket, ssl, sys
context = ssl.create_default_context(cadata=sys.stdin.read())
context.verify_flags |= ssl.VERIFY_X509_STRICT
context.wrap_socket(socket.create_connection(("127.0.0.1", int(sys.argv[1]))), server_hostname=sys.argv[2])`;
    const { port } = await secureServer(host);
    const python = start(["python3", "-c", script, `${port}`, host], { input: authority.certificate });
    expect(await python.done).toMatchObject({ status: 0, stderr: "" });
  });
});

test("every certificate has its own positive serial, and a key that fits it", () => {
  const signer = new X509Certificate(authority.certificate);
  const serials = new Set();
  // Enough to meet keys whose first byte is zero.
  for (let count = 0; count < 1000; count++) {
    const { cert, key } = issue(authority, NAME);
    const leaf = new X509Certificate(cert);
    expect([leaf.ca, leaf.verify(signer.publicKey), leaf.checkPrivateKey(createPrivateKey(key))]).toEqual([
      false,
      true,
      true,
    ]);
    expect(leaf.serialNumber).toMatch(/^[0-7][\dA-F]{31,39}$/);
    serials.add(leaf.serialNumber);
  }
  expect(serials.size).toBe(1000);
});

test.each(["2026-06-01", "2049-12-01", "2060-01-01"])(
  "on %s, an authority lasts 20 years and a leaf less than 398 days",
  (day) => {
    setClock(day);
    const made = createAuthority("box");
    const [signer, leaf] = [made.certificate, issue(made, NAME).cert].map((pem) => {
      const { validFrom, validTo } = new X509Certificate(pem);
      return { from: (Date.parse(validFrom) - Date.now()) / DAY_MS, to: (Date.parse(validTo) - Date.now()) / DAY_MS };
    });
    expect(Math.max(signer.from, leaf.from)).toBeLessThanOrEqual(-1);
    expect(signer.to).toBeGreaterThan(20 * 365);
    expect(leaf.to).toBeGreaterThan(0);
    expect(leaf.to - leaf.from).toBeLessThan(398);
  },
);

test("a box's authority is not asked for until a host's context is", () => {
  const ask = vi.fn(() => authority);
  const certificates = new BoxCertificates(ask, []);
  certificates.upstream();
  expect(ask).not.toHaveBeenCalled();
  expect(certificates.contextFor(NAME)).toBe(certificates.contextFor(NAME));
  expect(ask).toHaveBeenCalledOnce();
});

test("a context is made again before it expires, or once many others have been", () => {
  const certificates = new BoxCertificates(() => authority, []);
  const first = certificates.contextFor(NAME);
  setClock(Date.now() + 80 * DAY_MS);
  const second = certificates.contextFor(NAME);
  expect(second).not.toBe(first);
  for (let count = 0; count < 128; count++) certificates.contextFor(`${count}.example.test`);
  expect(certificates.contextFor(NAME)).not.toBe(second);
});

test("an extra authority is trusted, junk notwithstanding, and only by the boxes that were given it", async () => {
  const upstreamWith = (...extraCas) => new BoxCertificates(() => authority, extraCas).upstream();
  const broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
  const bundle = `# Ours\n${broken}Subject: x\r\n${authority.certificate.replaceAll("\n", "\r\n")}the end`;
  const server = await secureServer(NAME);
  expect(await objectionTo(server, upstreamWith("junk", bundle))).toBeNull();
  expect(await objectionTo(server, upstreamWith())).toBe("UNABLE_TO_VERIFY_LEAF_SIGNATURE");
  expect(await objectionTo(server, tls.createSecureContext())).toBe("UNABLE_TO_VERIFY_LEAF_SIGNATURE");
  expect(upstreamWith(bundle)).toBe(upstreamWith(bundle));
});

test("Node's own roots stay trusted beside an extra authority", async () => {
  // A certificate that falsely names a root as its issuer gets as far as its signature only if that root is trusted.
  const root = tls.rootCertificates.find((pem) => new X509Certificate(pem).subject.includes("ISRG Root X2"));
  const keyIdIn = (der, hexBefore) =>
    der.subarray(der.indexOf(hexBefore, "hex") + hexBefore.length / 2).subarray(0, 20);
  const { cert, key } = issue({ ...authority, certificate: root }, NAME);
  const forged = fromPem(cert);
  keyIdIn(fromPem(root), "551d0e04160414").copy(keyIdIn(forged, "551d23041830168014"));
  // Without a `ca` of its own, the server would send that root along.
  const identity = { cert: toPem("CERTIFICATE", forged), key, ca: authority.certificate };
  const server = await serve(tls.createServer(identity, (peer) => peer.end()));
  const upstream = new BoxCertificates(() => authority, [authority.certificate]).upstream();
  expect(await objectionTo(server, upstream)).toBe("CERT_SIGNATURE_FAILURE");
  const alone = tls.createSecureContext({ ca: authority.certificate });
  expect(await objectionTo(server, alone)).toBe("UNABLE_TO_VERIFY_LEAF_SIGNATURE");
});
