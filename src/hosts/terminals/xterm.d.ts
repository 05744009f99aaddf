// What "@xterm/xterm" means outside the page: see `paths` in tsconfig.json.
export type * from "@xterm/headless";
