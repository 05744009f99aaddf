import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";

export const LOOPBACK = "127.0.0.1";

/** The value of --listen. */
export function addressIn(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text.trim()) ?? [];
  if (port && Number(port) <= 65_535) return { host: bracketed || plain || LOOPBACK, port: Number(port) };
  throw invalid(`--listen takes HOST:PORT, such as 127.0.0.1:7420 or [::]:443, and ${quoted(text)} is not that.`);
}
