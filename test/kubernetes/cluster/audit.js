// The API server's record of what service accounts have asked of it, less those of Kubernetes itself.
import * as fs from "node:fs";

export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    { level: "None", userGroups: ["system:serviceaccounts:kube-system"] },
    { level: "Metadata", userGroups: ["system:serviceaccounts"] },
  ],
};

/** One audit.k8s.io Event for each request, although a watch is logged both when it starts and when it ends. */
export function readAuditLog(path) {
  const lines = fs.existsSync(path) ? fs.readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
  const events = lines.map((line) => JSON.parse(line));
  return [...new Map(events.map((event) => [event.auditID, event])).values()];
}
