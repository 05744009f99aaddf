// The headless agent, for the library.
export { runAgent } from "../run.ts";
