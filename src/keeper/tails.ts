// A main command's last output as JSON, for the API and for a database.
import type { StreamName } from "../api/types.ts";
import type { Tail } from "./process.ts";

export type EncodedTails = Record<StreamName, { start: number; base64: string }>;

export function encodeTails({ stdout, stderr }: Record<StreamName, Tail>): EncodedTails {
  const encode = ({ start, bytes }: Tail) => ({ start, base64: bytes.toString("base64") });
  return { stdout: encode(stdout), stderr: encode(stderr) };
}

export function decodeTails({ stdout, stderr }: EncodedTails): Record<StreamName, Tail> {
  const decode = ({ start, base64 }: EncodedTails[StreamName]) => ({ start, bytes: Buffer.from(base64, "base64") });
  return { stdout: decode(stdout), stderr: decode(stderr) };
}
