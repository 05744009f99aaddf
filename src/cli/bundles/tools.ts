// What `holdfast mcp` runs.
export { localTools } from "../../mcp/local.ts";
export { remoteTools, serveOnStdio } from "../../mcp/stdio.ts";
