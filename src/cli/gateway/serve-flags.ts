// The flags of `holdfast serve`.
export const SERVE_FLAGS = {
  listen: { value: "HOST:PORT", help: "Where to listen (default: 127.0.0.1:7420)" },
  "tls-cert": { value: "FILE", help: "Serve HTTPS with this certificate and its chain, in PEM" },
  "tls-key": { value: "FILE", help: "The certificate's key" },
  "allow-plain-http": { help: "Listen beyond loopback without TLS, as behind a proxy that has it" },
  "public-url": { value: "URL", help: "Where clients find it, if not where it listens" },
  database: { value: "URL", help: "Use PostgreSQL, not SQLite. With a password, set HOLDFAST_DATABASE instead" },
  "storage-pool": { value: "NAME=FOLDER", repeats: true, help: "Name a folder that workspaces' homes can be kept in" },
  "workspace-pool": { value: "NAME", help: "The pool for the homes of an org that has no home_pool" },
  "workspace-home-root": { value: "FOLDER", help: 'Where homes go in an org whose home_kind is "host"' },
  "preview-domain": { value: "DOMAIN", help: "Previews are PORT-ID.DOMAIN (default: localhost)" },
  "ingress-address": { value: "IP", help: 'What "auto" hostnames lead to (default: where it listens)' },
  "secret-driver": { value: "op|PROGRAM", help: "Read secrets' references with 1Password's op, or this program" },
  "client-lease": { value: "DURATION", help: "How long a box outlives its client, unless detached (default: 60s)" },
  "rate-limit": { value: "NUMBER", help: "Requests a second for each member and workspace (default: 500)" },
  "audit-retention": { value: "DURATION", help: "How long the audit log keeps an entry (default: 365d)" },
  "new-admin-token": { help: "Write a new admin-token, and revoke that admin's others" },
} as const;
