// The numbers of the wire protocol. docs/protocol.md gives the payloads, and keeper/serve/protocol.h is the twin.

export const PROTOCOL_VERSION = 1;
export const MAIN_PROCESS_ID = "main";

export const Request = {
  hello: 1,
  status: 2,
  start: 3,
  stop: 4,
  list: 5,
  spawn: 6,
  attach: 7,
  detach: 8,
  ack: 9,
  input: 10,
  inputEnd: 11,
  signal: 12,
  resize: 13,
  closeOutput: 14,
  revise: 15,
  supervise: 16,
  applied: 17,
  deny: 18,
  carry: 19,
  closed: 20,
  pause: 21,
  resume: 22,
  freeze: 23,
  thaw: 24,
  measure: 25,
  fence: 26,
  linger: 27,
  census: 28,
  abort: 29,
} as const;

export const Reply = {
  welcome: 64,
  state: 65,
  done: 66,
  error: 67,
  processes: 68,
  attached: 69,
  output: 70,
  gap: 71,
  exit: 72,
  end: 73,
  inputAck: 74,
  inputClosed: 75,
  revised: 76,
  policy: 77,
  ask: 78,
  frozen: 79,
  usage: 80,
  session: 81,
} as const;

export const Right = { observe: 1, use: 2, supervise: 4, manage: 8 } as const;

export const Refusal = {
  unsupported: 1,
  malformed: 2,
  forbidden: 3,
  notFound: 4,
  notRunning: 5,
  limit: 6,
  badUser: 7,
  system: 8,
  stale: 9,
  unsupervised: 10,
  noNetwork: 11,
  paused: 12,
  restless: 13,
} as const;

export const Phase = { prepared: 0, running: 1, stopping: 2, ended: 3 } as const;
export const Reason = { none: 0, exited: 1, stopped: 2, killed: 3, oom: 4, lost: 5 } as const;
export const Program = { command: 0, files: 1, dial: 2, trust: 3, socket: 4 } as const;
export const Stdin = { closed: 0, open: 1, ifAttached: 2 } as const;
export const Pacing = { following: 0, paced: 1, pacedIfUnstarted: 2, snapshot: 3, viewing: 4 } as const;
export const Destination = { name: 0, address: 1, hostPort: 2 } as const;

export const FileFrame = {
  stat: 1,
  list: 2,
  read: 3,
  write: 4,
  mkdir: 5,
  remove: 6,
  rename: 7,
  symlink: 8,
  setAttributes: 9,
  data: 64,
  result: 65,
} as const;
export const HandleFrame = {
  open: 10,
  close: 11,
  readAt: 12,
  writeAt: 13,
  nextEntries: 14,
  sync: 15,
  describe: 16,
  change: 17,
  locate: 18,
  link: 19,
  space: 20,
  label: 21,
  watch: 22,
  nextChanges: 23,
} as const;
export const FileFlag = {
  noFollow: 1,
  recursive: 2,
  append: 4,
  readable: 8,
  writable: 16,
  create: 32,
  truncate: 64,
  exclusive: 128,
  folder: 256,
  noFolder: 512,
  setTimes: 1024,
  labels: 2048,
} as const;
export const FILE_DEFAULT_MODE = 0xffffffff;
export const FILE_UNCHANGED_ID = 0xffffffff;

/** What the keeper holds of each stream, and so the most that it sends ahead of an acknowledgement. */
export const RING_BYTES = 1024 * 1024;
/** The same for an attachment that is `viewing`. */
export const VIEWING_WINDOW_BYTES = 64 * 1024;
export const INPUT_WINDOW_BYTES = 256 * 1024;

export type ValueOf<T> = T[keyof T];
