// The headless agent with its command line. `holdfast-agent` starts from this bundle, and needs no other of the CLI.
export { command, main } from "../headless/main.ts";
