// The processes of the soak's PID namespace. It has no others, so whatever is found here is the soak's own to kill.
import * as fs from "node:fs";

/** For what may go at any moment. */
export function orElse(fallback, look) {
  try {
    return look();
  } catch (error) {
    if (!["ENOENT", "ESRCH", "ENOTDIR", "ENODEV"].includes(error.code)) throw error;
    return fallback;
  }
}

export function namesIn(folder) {
  return orElse([], () => fs.readdirSync(folder));
}

function read(pid, name) {
  return orElse("", () => fs.readFileSync(`/proc/${pid}/${name}`, "utf8"));
}

export function processes() {
  return namesIn("/proc").flatMap((pid) => {
    const [, name, parent] = (/^\d+$/.test(pid) && /\((.*)\) . (\d+)/s.exec(read(pid, "stat"))) || [];
    const command = name && (read(pid, "cmdline").replaceAll("\0", " ").trim() || `[${name}]`);
    return name ? [{ pid: Number(pid), parent: Number(parent), command }] : [];
  });
}

/** Each half holds a lock on its box's state from early in the boot: the outer on byte 0, and the inner on byte 1. */
export function keepersIn(boxes) {
  // The locks are read first, since the inode of a file that is still locked cannot have gone to another box.
  const locks = fs.readFileSync("/proc/locks", "utf8");
  const inodeOf = (id) => orElse(0, () => fs.statSync(`${boxes}/${id}/state`).ino);
  const ids = new Map(namesIn(boxes).map((id) => [inodeOf(id), id]));
  return [...locks.matchAll(/POSIX +\w+ +WRITE +([1-9]\d*) +\w+:\w+:(\d+) ([01]) /g)].flatMap(
    ([, pid, inode, byte]) => {
      // So does the tool that removes a box, which any client may run for it.
      const id = read(pid, "cmdline").endsWith("\0boot\0") && ids.get(Number(inode));
      return id ? [{ id, pid: Number(pid), half: byte === "0" ? "outer" : "inner" }] : [];
    },
  );
}

/** False if it had gone. */
export function kill(pid) {
  return orElse(false, () => process.kill(pid, "SIGKILL"));
}
