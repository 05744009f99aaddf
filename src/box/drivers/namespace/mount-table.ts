export interface MountEntry {
  /** The folder of its filesystem that it shows. */
  root: string;
  point: string;
  options: string[];
  type: string;
  filesystemOptions: string[];
}

function unescaped(path: string): string {
  return path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

/** Reads the text of /proc/PID/mountinfo. A mount comes after any that it hides. */
export function parseMountTable(text: string): MountEntry[] {
  return text.split("\n").map((line) => {
    const [own = "", shared = ""] = line.split(" - ");
    const [, , , root = "", point = "", options = ""] = own.split(" ");
    const [type = "", , filesystemOptions = ""] = shared.split(" ");
    return {
      root: unescaped(root),
      point: unescaped(point),
      options: options.split(","),
      type,
      filesystemOptions: filesystemOptions.split(","),
    };
  });
}
