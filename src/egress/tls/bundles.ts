// Files of certificate authorities.

/** Where distributions keep the bundle of the authorities that they trust. */
export const SYSTEM_BUNDLES: readonly string[] = [
  "/etc/ssl/certs/ca-certificates.crt", // Debian, Ubuntu, Alpine, Arch, Gentoo, NixOS
  "/etc/pki/tls/certs/ca-bundle.crt", // Fedora, RHEL, Amazon Linux
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // the same, in later releases
  "/etc/ssl/ca-bundle.pem", // SUSE
  "/etc/ssl/cert.pem", // Alpine, Void
];

const CERTIFICATE = /-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g;

export function certificatesIn(text: string): string[] {
  return text.match(CERTIFICATE) ?? [];
}
