// The numbers of the wire protocol. docs/protocol.md gives the payloads, and src/keeper/protocol.ts is the twin.
// A keeper outlives upgrades of its clients, so a number never changes its meaning.
#pragma once

#define PROTOCOL_VERSION 1
#define MAIN_PROCESS_ID "main"

enum request {
  HELLO = 1,
  STATUS = 2,
  START = 3,
  STOP = 4,
  LIST = 5,
  SPAWN = 6,
  ATTACH = 7,
  DETACH = 8,
  ACK = 9,
  INPUT = 10,
  INPUT_END = 11,
  SIGNAL = 12,
  RESIZE = 13,
  CLOSE_OUTPUT = 14,
  REVISE = 15,
  SUPERVISE = 16,
  APPLIED = 17,
  DENY = 18,
  CARRY = 19,
  CLOSED = 20,
  PAUSE = 21,
  RESUME = 22,
  FREEZE = 23,
  THAW = 24,
  MEASURE = 25,
  FENCE = 26,
  LINGER = 27,
  CENSUS = 28,
  ABORT = 29,
};

enum reply {
  WELCOME = 64,
  STATE = 65,
  DONE = 66,
  ERROR = 67,
  PROCESSES = 68,
  ATTACHED = 69,
  OUTPUT = 70,
  GAP = 71,
  EXIT = 72,
  END = 73,
  INPUT_ACK = 74,
  INPUT_CLOSED = 75,
  REVISED = 76,
  POLICY = 77,
  ASK = 78,
  FROZEN = 79,
  USAGE = 80,
  SESSION = 81,
};

enum right { RIGHT_OBSERVE = 1, RIGHT_USE = 2, RIGHT_SUPERVISE = 4, RIGHT_MANAGE = 8 };

enum refusal {
  REFUSE_UNSUPPORTED = 1,
  REFUSE_MALFORMED = 2,
  REFUSE_FORBIDDEN = 3,
  REFUSE_NOT_FOUND = 4,
  REFUSE_NOT_RUNNING = 5,
  REFUSE_LIMIT = 6,
  REFUSE_BAD_USER = 7,
  REFUSE_SYSTEM = 8,
  REFUSE_STALE = 9,
  REFUSE_UNSUPERVISED = 10,
  REFUSE_NO_NETWORK = 11,
  REFUSE_PAUSED = 12,
  REFUSE_RESTLESS = 13,
};

enum phase { PHASE_PREPARED = 0, PHASE_RUNNING = 1, PHASE_STOPPING = 2, PHASE_ENDED = 3 };
enum reason {
  REASON_NONE = 0,
  REASON_EXITED = 1,
  REASON_STOPPED = 2,
  REASON_KILLED = 3,
  REASON_OOM = 4,
  REASON_LOST = 5,  // stopped by its Pod's node
};
enum program { PROGRAM_COMMAND = 0, PROGRAM_FILES = 1, PROGRAM_DIAL = 2, PROGRAM_TRUST = 3, PROGRAM_SOCKET = 4 };
enum input_mode { STDIN_CLOSED = 0, STDIN_OPEN = 1, STDIN_IF_ATTACHED = 2 };
enum pacing { FOLLOWING = 0, PACED = 1, PACED_IF_UNSTARTED = 2, SNAPSHOT = 3, VIEWING = 4 };
enum destination { TO_NAME = 0, TO_ADDRESS = 1, TO_HOST_PORT = 2 };
enum { STDOUT = 0, STDERR = 1, STREAM_COUNT = 2 };

// What a file worker is asked on its stdin, and answers on its stdout.
enum file_frame {
  FILE_STAT = 1,
  FILE_LIST = 2,
  FILE_READ = 3,
  FILE_WRITE = 4,
  FILE_MKDIR = 5,
  FILE_REMOVE = 6,
  FILE_RENAME = 7,
  FILE_SYMLINK = 8,
  FILE_SET_ATTRIBUTES = 9,
  FILE_DATA = 64,
  FILE_RESULT = 65,
};
enum handle_frame {
  HANDLE_OPEN = 10,
  HANDLE_CLOSE = 11,
  HANDLE_READ_AT = 12,
  HANDLE_WRITE_AT = 13,
  HANDLE_NEXT_ENTRIES = 14,
  HANDLE_SYNC = 15,
  HANDLE_DESCRIBE = 16,
  HANDLE_CHANGE = 17,
  HANDLE_LOCATE = 18,
  HANDLE_LINK = 19,
  HANDLE_SPACE = 20,
  HANDLE_LABEL = 21,
  HANDLE_WATCH = 22,
  HANDLE_NEXT_CHANGES = 23,
};
enum file_flag {
  FILE_NO_FOLLOW = 1,
  FILE_RECURSIVE = 2,
  FILE_APPEND = 4,
  FILE_READABLE = 8,
  FILE_WRITABLE = 16,
  FILE_CREATE = 32,
  FILE_TRUNCATE = 64,
  FILE_EXCLUSIVE = 128,
  FILE_FOLDER = 256,
  FILE_NO_FOLDER = 512,
  FILE_SET_TIMES = 1024,
  FILE_LABELS = 2048,
};
#define FILE_DEFAULT_MODE 0xffffffffU
