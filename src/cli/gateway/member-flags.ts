// The flags of `holdfast supervisor`.
export const MEMBER_FLAGS = {
  gateway: { value: "URL[,URL…]", repeats: true, help: "The pool's gateways, in the order to try them" },
  "token-file": { value: "FILE", help: "Where its credential from `holdfast pool token` is, or will be" },
  "ca-file": { value: "FILE", help: "Trust only this authority for gateways, in PEM" },
  kubernetes: { help: "Serve the Pods of a gateway that runs in this cluster" },
  name: { value: "NAME", help: "What logs and `holdfast pool` call it (default: the host's name and its pid)" },
  listen: { value: "HOST:PORT", help: "Where to serve /healthz, /readyz and /metrics (default: a free local port)" },
  grace: { value: "DURATION", help: "How long its connections may go on once it has handed over (default: 20s)" },
} as const;
