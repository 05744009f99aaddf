// The SSH server, its key and its config.
export { defaultUser, hostBlock } from "../../ssh/config.ts";
export { provideHostKey } from "../../ssh/host-key.ts";
export { serveSsh } from "../../ssh/server.ts";
