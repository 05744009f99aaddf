// The holdfast.yaml that `init` writes. Whatever would hand something of the user's to a box is left as a comment.
import { surveyProject } from "./survey.ts";

/** With nothing found, the line is a comment that has `sample`. */
function listLine(key: string, found: readonly (string | number)[], sample: string): string {
  return found.length > 0 ? `${key}: [${found.join(", ")}]` : `# ${key}: [${sample}]`;
}

export function draftProject(folder: string): string {
  const { tools, image, repository, cargoHosts, ports, secrets, privateFiles } = surveyProject(folder);
  const secretLines = (secrets.length > 0 ? secrets : [["API_KEY"]]).map(
    ([name, host = "api.example.com"]) => `#   ${name}: [${host}]`,
  );
  return `# What \`holdfast run\`, \`claude\` and \`codex\` give a box in this project. Flags add to it.
# It counts only as it was when you trusted it, so after a change Holdfast asks again.
version: 1

# Mount the repository, and start in the current folder. With "review: true" the box changes its own copy.
here: true

# "system" is this machine's own software. Any OCI image will do, such as ${image ? `this project's ${image}` : "debian:12"}.
image: system
# For a kernel of its own, after \`holdfast vm setup\`:
# driver: vm

# Package registries, as your own tools are set to use them: npm, pip, apt.
${listLine(
  "presets",
  tools.filter((tool) => tool !== "cargo"),
  "npm",
)}

# Other hosts, as HOST or HOST:PORT. \`holdfast watch\` shows what a box is denied.
${listLine("allow", cargoHosts, "docs.example.com")}

# Repositories to fetch. Add ":push" to push too.
# github: [${repository ?? "OWNER/REPO"}]

# Ports of this machine that lead into the box, as PORT or HOST:BOX.
${listLine("ports", ports, "3000")}

# Ports of this machine that the box gets as its own, such as a database's.
# host_ports: [5432]

# Variables of yours, and the only hosts that get their values. The box holds placeholders.
# secrets:
${secretLines.join("\n")}

# Downloads that outlast a box, in volumes of this project's own: npm, pip, cargo.
${listLine("caches", tools, "npm")}

# Files and folders that the box sees as empty.
${listLine("hide", privateFiles, ".env")}

# env:
#   NODE_ENV: development
# limits: { memory: 4g, cpus: 2 }
`;
}
